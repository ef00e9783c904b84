#include "model/weights/reshard_job.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/selection.h"
#include "model/frameworks/model_layouts.h"
#include "model/job/job.h"
#include "model/mesh/read_layout.h"
#include "model/reshard/planner.h"
#include "model/weights/stored_model.h"

namespace meshwright {
namespace {

/// The `dtype` of the first of these maps that has one.
DType first_dtype(const std::vector<Field>& maps, DType fallback) {
  for (const Field& map : maps) {
    if (has_key(map, "dtype")) return read_dtype(map["dtype"]);
  }
  return fallback;
}

/// The tensor's type under the first `dtype` of its entry's maps, then of the job's. Where that is given for many
/// tensors, the rule is a load's.
DType cast_of(const Field& job, const Field& entry, const std::vector<Field>& own, const std::vector<Field>& shared,
              const Tensor& tensor, DType held) {
  const DType given = first_dtype(own, first_dtype(shared, held));
  if (job["shape"] || takes_blanket_cast(tensor.name, tensor.shape, held)) return given;
  if (!job["tensors"] || entry["name"].text() != tensor.name) return held;
  return job["tensors"].value().is_list() && job["tensors"].value().size() > 1 ? first_dtype(own, held) : given;
}

/// `entry` is an item of `tensors`, or the job itself. `dtype` is the source's, and `dims` is as for read_layout.
void add_tensor(ReshardJob& result, const Field& job, const Field& entry, Tensor tensor, DType dtype, int dims) {
  const Layout src = read_layout(entry["src"], dims, {entry, job["src"], job});
  const Layout dst = read_layout(entry["dst"], dims, {entry, job["dst"], job});
  if (std::max(result.src.locals.size() + src.mesh.ranks.size(), result.dst.locals.size() + dst.mesh.ranks.size()) >
      kMostShards) {
    entry.fail("a side of the job has more than {} shards", format_count(kMostShards));
  }
  result.src.add(tensor.name, tensor.shape, dtype, src);
  result.dst.add(tensor.name, tensor.shape, cast_of(job, entry, {entry["dst"]}, {job["dst"]}, tensor, dtype), dst);
  result.tensors.push_back(std::move(tensor));
}

void add_listed_tensors(ReshardJob& result, const Field& job) {
  std::set<std::string> names;
  for (const Field& entry : job["tensors"] ? job["tensors"].items() : std::vector{job}) {
    const std::string name = job["tensors"] ? entry["name"].text() : "tensor";
    if (!names.insert(name).second) entry["name"].fail("this name is given twice");
    const Shape shape = read_shape(entry["shape"]);
    add_tensor(result, job, entry, {name, shape}, first_dtype({entry["src"], entry, job["src"], job}, DType::kFloat32),
               static_cast<int>(shape.size()));
  }
}

/// A tensor of a model or a checkpoint, which patterns pick from.
struct Offered {
  Tensor tensor;
  DType dtype = DType::kFloat32;
  std::string foreign_type;
  bool scaled = false;
};

void add_offered_tensor(ReshardJob& result, const Field& job, const Field& entry, const Offered& offered) {
  const Shape& shape = offered.tensor.shape;
  const std::string name = printable(offered.tensor.name);
  if (entry["shape"] && read_shape(entry["shape"]) != shape) entry["shape"].fail("{} is {}", name, format_shape(shape));
  if (shape.size() > limits::kTensorDims) job["weights"].fail("{} has more than {} dims", name, limits::kTensorDims);
  try {
    const DType dtype = cast_of(job, entry, {entry["src"], entry}, {job["src"], job}, offered.tensor, offered.dtype);
    add_tensor(result, job, entry, offered.tensor, dtype,
               shape.empty() ? kScalarStaysWhole : static_cast<int>(shape.size()));
  } catch (const FieldError& error) {
    throw InputError("{} (for {}, of shape {})", error.what(), name, format_shape(shape));
  }
  const bool cast = result.src.forms.back().dtype != offered.dtype || result.dst.forms.back().dtype != offered.dtype;
  const DType from = result.src.forms.back().dtype, to = result.dst.forms.back().dtype;
  if (offered.scaled && from == offered.dtype && to != from) {
    job["dst"].fail("{} is scaled FP8, and a move cannot multiply its scales in; give the wider dtype to src too",
                    name);
  }
  if (!offered.tensor.source.empty() && ((is_float8(from) && from != offered.dtype) || (is_float8(to) && to != from))) {
    job["dst"].fail("{} would be FP8 without scales; `checkpoint convert` computes them", name);
  }
  if (cast && !offered.foreign_type.empty()) {
    entry["dtype"].fail("{} is {}, which can be moved but not cast", name, offered.foreign_type);
  }
}

/// Each tensor goes to the first entry whose name matches it, and is left out if none does.
void add_matching_tensors(ReshardJob& result, const Field& job, const std::vector<Offered>& offers) {
  const std::vector<Field> entries = job["tensors"].items();
  std::vector<std::string> patterns, names;
  for (const Field& entry : entries) patterns.push_back(entry["name"].text());
  for (const Offered& offered : offers) {
    const auto matches = [&](const std::string& pattern) { return glob_matches(pattern, offered.tensor.name); };
    const auto index = std::find_if(patterns.begin(), patterns.end(), matches) - patterns.begin();
    if (entries.empty() || index < std::ssize(entries)) {
      add_offered_tensor(result, job, entries.empty() ? job : entries[index], offered);
    } else {
      result.unused.push_back(offered.tensor.name);
    }
    names.push_back(offered.tensor.name);
  }
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const auto matched = [&](const std::string& name) { return glob_matches(patterns[index], name); };
    if (std::none_of(names.begin(), names.end(), matched)) {
      entries[index]["name"].fail("no tensor matches; {}", suggest(patterns[index], names));
    }
  }
}

Checkpoint open_weights(const Field& weights) {
  const std::string path = weights.path();
  try {
    return open_checkpoint(path);
  } catch (const InputError& error) {
    weights.fail(error.what());
  }
}

void add_stored_tensors(ReshardJob& result, const Field& job) {
  const Checkpoint weights = open_weights(job["weights"]);
  if (weights.tensors.empty()) job["weights"].fail("it holds no tensors");
  std::vector<Offered> offers;
  for (const StoredTensor& stored : weights.tensors) {
    offers.push_back({{stored.name, stored.shape, weights.path}, stored.dtype, stored.foreign_type, is_scaled(stored)});
  }
  add_matching_tensors(result, job, offers);
}

/// A plan moves FP8 weights with their scales, but has no kernels to compute those or to multiply them in.
void add_layouts(ReshardJob& result, const Field& job, ModelWeights model, const Checkpoint* stored,
                 const PlanContext* context, bool in_series) {
  for (const char* key : {"tensors", "shape", "mesh", "ranks", "split"}) {
    if (job[key]) job[key].fail("a whole-model layout takes its place");
  }
  const std::vector<DType> before = model.dtypes;
  model.dtypes = model.dtypes_under(job["dtype"]);
  model.dtypes = model.dtypes_under(job["src"]["dtype"]);
  const std::vector<DType> after = model.dtypes_under(job["dst"]["dtype"]);
  for (std::size_t id = 0; id < after.size(); ++id) {
    const DType held = model.dtypes[id];
    if (stored != nullptr && is_float8(held) && held != before[id])
      job["weights"].fail("{} would be FP8 without scales; `checkpoint convert` computes them", model.tensors[id].name);
    if (held != after[id] && (is_float8(held) || is_float8(after[id])))
      result.timed_only = "a cast to or from FP8 needs scales, which no kernel here applies; give both sides one dtype";
  }
  keep_scales(model, after, stored, result.unused);
  std::vector<Arrangement> sides = arrange_model(
      model, {{job["src"], model.dtypes}, {job["dst"], model.dtypes_under(job["dst"]["dtype"])}}, in_series, context);
  result.src = std::move(sides[0]);
  result.dst = std::move(sides[1]);
  if (!result.timed_only.empty())
    result.dst.notes.emplace_back("The cast to or from FP8 is timed as a plain one, and its scales are left out.");
  result.tensors = std::move(model.tensors);
}

void add_model(ReshardJob& result, const Field& job, const PlanContext* context, bool in_series) {
  ModelWeights model = read_model_weights(job["model"]);
  std::optional<Checkpoint> stored;
  if (job["weights"]) {
    stored = open_weights(job["weights"]);
    std::map<std::string, std::string> names;
    for (const StoredTensor& tensor : stored->tensors) names.emplace(tensor.name, tensor.name);
    result.unused = use_stored_weights(model, *stored, names, job["weights"]);
  }
  if (names_model_layout(job["src"]) || names_model_layout(job["dst"]))
    return add_layouts(result, job, std::move(model), stored ? &*stored : nullptr, context, in_series);
  const bool widened = !is_float8(first_dtype({job["src"], job}, DType::kFloat8E4M3));
  if (stored && !widened) keep_scales(model, model.dtypes, &*stored, result.unused);
  std::vector<Offered> offers;
  for (std::size_t id = 0; id < model.tensors.size(); ++id)
    offers.push_back({model.tensors[id], model.dtypes[id], "", model.scales[id] != kNone});
  add_matching_tensors(result, job, offers);
}

void describe_by_layouts(Arrangement& side) {
  if (!side.description.empty()) return;
  std::set<std::string> layouts;
  std::set<Rank> ranks;
  for (const Arrangement::Form& form : side.forms) {
    if (form.layout) layouts.insert(describe(*form.layout));
  }
  for (const LocalTensor& local : side.locals) ranks.insert(local.rank);
  side.description = layouts.size() == 1 ? *layouts.begin()
                                         : fmt::format("{} layouts on ranks {}", layouts.size(),
                                                       format_ranges({ranks.begin(), ranks.end()}));
}

}  // namespace

ReshardJob read_reshard_job(const Field& job, const PlanContext* context, bool in_series) {
  job.allow_only(with_common_keys({"shape", "dtype", "mesh", "ranks", "split", "src", "dst", "tensors", "weights",
                                   "model", "strategy", "max_scratch", "ranks_per_node", "series"}));
  ReshardJob result;
  if (job["strategy"]) result.strategy = static_cast<Strategy>(job["strategy"].choice(strategy_names()));
  if (job["max_scratch"]) result.max_scratch = job["max_scratch"].bytes();
  if (result.max_scratch.value_or(kLeastScratch) < kLeastScratch) {
    job["max_scratch"].fail("give at least {} bytes", kLeastScratch);
  }
  if (job["tensors"] && job["shape"]) job["shape"].fail("with a list of tensors, each has its own shape");
  if (job["tensors"] && job["tensors"].items().empty()) job["tensors"].fail("the list is empty");
  for (const Field& entry : job["tensors"].items()) {
    entry.allow_only({"name", "shape", "dtype", "mesh", "ranks", "split", "src", "dst"});
  }
  if (job["model"] || names_model_layout(job["src"])) {
    add_model(result, job, context, in_series && job["series"].flag_or(true) && result.strategy != Strategy::kPaddle);
  } else if (job["weights"]) {
    add_stored_tensors(result, job);
  } else {
    add_listed_tensors(result, job);
  }
  describe_by_layouts(result.src);
  describe_by_layouts(result.dst);
  return result;
}

Plan plan_reshard(const Field& job, const PlanContext& context) {
  ReshardJob read = read_reshard_job(job, &context, /*in_series=*/true);
  try {
    return plan_moves(std::move(read), context);
  } catch (const FieldError&) {
    throw;
  } catch (const InputError& error) {
    job["strategy"].fail(error.what());
  }
}

}  // namespace meshwright
