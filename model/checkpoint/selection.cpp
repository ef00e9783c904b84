#include "model/checkpoint/selection.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/rename.h"
#include "model/checkpoint/scales.h"
#include "model/mesh/read_layout.h"

namespace meshwright {
namespace {

bool is_glob(std::string_view name) { return name.find_first_of("*?") != std::string_view::npos; }

bool names_scales(std::string_view name) {
  return name.ends_with("_scale_inv") || name.ends_with("weight_scale") || name.ends_with(".input_scale");
}

/// An entry of `tensors`: a name, or a map with one.
struct Rule {
  Field field;
  std::string pattern;
  bool matched = false;

  Field operator[](std::string_view key) const {
    return field.value().is_map() ? field[key] : Field(field.value()[key]);
  }
};

std::vector<Rule> read_rules(const Field& job) {
  if (!job["tensors"]) return {{job["tensors"], "*"}};
  std::vector<Rule> rules;
  for (const Field& entry : job["tensors"].items()) {
    if (entry.value().is_map()) entry.allow_only({"name", "dst", "shape", "dtype", "optional"});
    rules.push_back({entry, (entry.value().is_map() ? entry["name"] : entry).text()});
  }
  if (rules.empty()) job["tensors"].fail("is empty; leave it out to take every tensor");
  return rules;
}

/// The last mesh axes cut the dims that were cut before, outermost first, and any others replicate.
Layout layout_like_saved(const Field& dst, const Field& job, const StoredTensor& tensor) {
  dst.allow_only({"like", "mesh", "ranks", "split", "dtype"});
  dst["like"].choice({"saved"});
  const Field& owner = dst["mesh"] || dst["ranks"] ? dst : job;
  if (!owner["mesh"] && !owner["ranks"]) dst["mesh"].fail("missing; give a mesh such as 4, 2x4 or a list of ranks");
  Layout layout{read_mesh(owner["mesh"], owner["ranks"])};
  if (dst["split"]) layout.split = static_cast<SplitRule>(dst["split"].choice({"chunk", "balanced"}));
  std::vector<int> dims = cut_dims(tensor);
  dims.resize(std::min(dims.size(), layout.mesh.shape.size()));
  layout.placements.resize(layout.mesh.shape.size() - dims.size());
  for (const int dim : dims) layout.placements.push_back(Placement::shard(dim));
  return layout;
}

std::optional<Layout> read_destination(const Rule& rule, const Field& job, const WantedTensor& tensor) {
  const Field dst = rule["dst"] ? rule["dst"] : job["dst"];
  if (!dst) {
    if (job["mesh"] || job["ranks"]) dst.fail("missing; give placements for the mesh, or {like: saved}");
    return std::nullopt;
  }
  if (has_key(dst, "like")) return layout_like_saved(dst, job, *tensor.source);
  const int dims = static_cast<int>(tensor.source->shape.size());
  const bool stays_whole = dims == 0 || (dims == 1 && names_scales(tensor.source->name));
  try {
    Layout layout = read_layout(dst, stays_whole && (is_glob(rule.pattern) || !rule["dst"]) ? kScalarStaysWhole : dims,
                                {job["dst"], job});
    if (term_count(layout) > 1) dst.fail("a checkpoint holds whole values, so no placement can be partial");
    return layout;
  } catch (const FieldError& error) {
    throw InputError("{} (for {}, of shape {})", error.what(), tensor.name, format_shape(tensor.source->shape));
  }
}

DType read_cast(const Rule& rule, const Field& job, const StoredTensor& tensor) {
  const bool named = !is_glob(rule.pattern);
  for (const Field& owner : {rule["dst"], rule.field, job["dst"], job}) {
    if (!has_key(owner, "dtype")) continue;
    const DType dtype = read_dtype(owner["dtype"]);
    if (!named || !(has_key(rule["dst"], "dtype") || rule["dtype"])) {
      const bool spared = is_float8(dtype) && !is_quantized_by_name(tensor.name, tensor.shape);
      return takes_blanket_cast(tensor.name, tensor.shape, tensor.dtype) && !spared ? dtype : tensor.dtype;
    }
    if (!tensor.foreign_type.empty())
      owner["dtype"].fail("{} is {}, which cannot be cast", tensor.name, tensor.foreign_type);
    return dtype;
  }
  return tensor.dtype;
}

WantedTensor want(const Rule& rule, const Field& job, const Checkpoint& checkpoint, const StoredTensor& source,
                  std::string name) {
  WantedTensor tensor{std::move(name), &source, read_cast(rule, job, source)};
  require_readable(checkpoint, source, stored::whole(source.shape));
  if (rule["shape"] && read_shape(rule["shape"]) != source.shape) {
    rule["shape"].fail("{} has shape {} in the checkpoint, not {}", tensor.name, format_shape(source.shape),
                       format_shape(read_shape(rule["shape"])));
  }
  tensor.layout = read_destination(rule, job, tensor);
  return tensor;
}

class Matcher {
 public:
  explicit Matcher(const Field& job) : rules(read_rules(job)), renamer_(job["rename"]) {
    for (std::size_t i = 0; i < rules.size(); ++i) {
      if (is_glob(rules[i].pattern)) {
        globs_.push_back(i);
      } else {
        exact_.emplace(rules[i].pattern, i);
      }
    }
  }

  /// The name after renaming, and the first rule that takes it, if any does.
  std::pair<std::string, const Rule*> match(const std::string& stored_name) {
    std::string name = renamer_(stored_name);
    std::size_t first = rules.size();
    const auto take = [&](std::size_t rule) {
      rules[rule].matched = true;
      first = std::min(first, rule);
    };
    for (auto [rule, end] = exact_.equal_range(name); rule != end; ++rule) take(rule->second);
    for (const std::size_t rule : globs_) {
      if (glob_matches(rules[rule].pattern, name)) take(rule);
    }
    names.push_back(name);
    return {std::move(name), first < rules.size() ? &rules[first] : nullptr};
  }

  std::vector<Rule> rules;
  std::vector<std::string> names;  // all that were offered

 private:
  Renamer renamer_;
  std::multimap<std::string, std::size_t> exact_;
  std::vector<std::size_t> globs_;
};

/// Where only a file's own header lists its tensors, a bad file hides them.
void refuse_hidden_tensors(const Checkpoint& checkpoint, Matcher& matcher) {
  if (checkpoint.format == CheckpointFormat::kTorch || checkpoint.format == CheckpointFormat::kPaddle) return;
  for (const CheckpointFile& file : checkpoint.files) {
    if (file.fault.empty()) continue;
    if (file.lost_tensors.empty()) throw InputError("{}/{}: {}", checkpoint.folder, file.name, file.fault);
    for (const std::string& name : file.lost_tensors) {
      if (matcher.match(name).second != nullptr)
        throw InputError("{}/{}: {}; it holds {}", checkpoint.folder, file.name, file.fault, name);
    }
  }
}

void refuse_equal_names(const Field& job, const Selection& selection) {
  std::map<std::string_view, std::string_view> sources;
  const auto claim = [&](std::string_view name, std::string_view source) {
    const auto [other, fresh] = sources.emplace(name, source);
    if (!fresh) job["rename"].fail("{} and {} would both be named {}", other->second, source, name);
  };
  for (const WantedTensor& tensor : selection.tensors) claim(tensor.name, tensor.source->name);
  for (const auto& [name, item] : selection.items) claim(name, item->name);
}

}  // namespace

std::map<std::string, std::string> renamed_tensors(const Field& job, const Checkpoint& checkpoint) {
  Matcher matcher(job);
  refuse_hidden_tensors(checkpoint, matcher);
  std::map<std::string, std::string> sources;
  for (const StoredTensor& source : checkpoint.tensors) {
    const auto [other, fresh] = sources.emplace(matcher.match(source.name).first, source.name);
    if (!fresh) job["rename"].fail("{} and {} would both be named {}", other->second, source.name, other->first);
  }
  return sources;
}

WantedTensor want_tensor(const Field& job, const Checkpoint& checkpoint, const StoredTensor& source, std::string name) {
  return want({job["tensors"], "*"}, job, checkpoint, source, std::move(name));
}

Selection select_tensors(const Field& job, const Checkpoint& checkpoint) {
  Matcher matcher(job);
  refuse_hidden_tensors(checkpoint, matcher);
  Selection selection;
  for (const StoredTensor& source : checkpoint.tensors) {
    const auto [name, rule] = matcher.match(source.name);
    if (rule != nullptr) {
      selection.tensors.push_back(want(*rule, job, checkpoint, source, name));
    } else {
      selection.unused.push_back(source.name);
    }
  }
  for (const StoredItem& item : checkpoint.items) {
    const auto [name, rule] = matcher.match(item.name);
    if (rule != nullptr) selection.items.emplace_back(name, &item);
  }
  const bool allow_missing = job["allow_missing"].flag_or(false);
  for (const Rule& rule : matcher.rules) {
    if (rule.matched || matcher.names.empty()) continue;
    if (!rule["optional"].flag_or(allow_missing)) {
      rule.field.fail("{} has no tensor {} (allow_missing: true would skip it); {:.300}", checkpoint.path, rule.pattern,
                      suggest(rule.pattern, matcher.names));
    }
    selection.missing.push_back(rule.pattern);
  }
  if (selection.tensors.empty()) throw InputError("{}: holds none of the wanted tensors", checkpoint.path);
  settle_scales(checkpoint, selection);
  refuse_equal_names(job, selection);
  return selection;
}

Shape WantedTensor::shape() const { return form == Form::kScales ? scales_shape(source->shape) : source->shape; }

void settle_scales(const Checkpoint& checkpoint, Selection& selection) {
  std::map<const StoredTensor*, std::size_t> chosen;
  for (std::size_t i = 0; i < selection.tensors.size(); ++i) chosen.emplace(selection.tensors[i].source, i);
  std::vector<WantedTensor> added;
  std::set<const StoredTensor*> spent;
  std::set<std::string_view> used;
  for (WantedTensor& weight : selection.tensors) {
    const StoredTensor& source = *weight.source;
    const std::vector<const StoredTensor*> scales = scale_tensors_of(checkpoint, source);
    const bool cast = weight.dtype != source.dtype;
    if (!cast && scales.empty() && is_scaled(source))
      throw InputError("{}: {} is cut from scaled FP8, and so needs dtype=bfloat16 or wider", checkpoint.path,
                       weight.name);
    if (cast && is_scaled(source)) ++selection.widened;
    for (const StoredTensor* scale : scales) {
      if (cast && is_scaled(source)) {
        spent.insert(scale);
        if (scale == scales.front()) used.insert(scale->name);
        if (scale != scales.front() && chosen.contains(scale)) selection.unused.push_back(scale->name);
      } else if (!chosen.contains(scale) && scale->name.starts_with(source.name)) {
        require_readable(checkpoint, *scale, stored::whole(scale->shape));
        added.push_back({weight.name + scale->name.substr(source.name.size()), scale, scale->dtype});
        used.insert(scale->name);
      }
      if (added.empty() || added.back().source != scale || !weight.layout) continue;
      added.back().layout = {weight.layout->mesh, std::vector<Placement>(weight.layout->placements.size())};
    }
    if (!cast || !is_float8(weight.dtype) || !is_floating(source.dtype) || source.shape.size() < 2) continue;
    std::tie(weight.form, weight.quantized_as) = std::pair(WantedTensor::Form::kQuantized, weight.dtype);
    added.push_back({weight.name + std::string(kScaleSuffix), &source, DType::kFloat32, std::nullopt,
                     WantedTensor::Form::kScales, weight.dtype});
  }
  std::erase_if(selection.tensors, [&](const WantedTensor& tensor) { return spent.contains(tensor.source); });
  std::erase_if(selection.unused, [&](const std::string& name) { return used.contains(name); });
  selection.tensors.insert(selection.tensors.end(), added.begin(), added.end());
}

bool takes_blanket_cast(std::string_view name, const Shape& shape, DType dtype) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  const bool counts = last == "step" || last == "batches" || last == "clean_steps" || last == "loss_scale";
  const bool router_bias = last == "e_score_correction_bias" || last == "expert_bias";
  return is_floating(dtype) && !names_scales(name) && !router_bias && !(counts && elements(shape) == 1);
}

std::vector<int> cut_dims(const StoredTensor& tensor) {
  std::vector<int> dims;
  for (int dim = 0; dim < std::ssize(tensor.shape); ++dim) {
    const auto is_cut = [&](const Chunk& chunk) { return chunk.box[dim].size < tensor.shape[dim]; };
    if (std::any_of(tensor.chunks.begin(), tensor.chunks.end(), is_cut)) dims.push_back(dim);
  }
  return dims;
}

}  // namespace meshwright
