#include <algorithm>
#include <map>
#include <set>

#include "model/base/rounding.h"
#include "model/base/text.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/torch_archive.h"
#include "model/checkpoint/formats/torch_save.h"
#include "model/checkpoint/views.h"

// Stages 1 and 2 lay each group's parameters end to end, and give each rank the next range. Stage 3 gives each rank an
// equal, padded range of every parameter, and lays those end to end.
namespace meshwright {
namespace {

using Object = Pickle::Object;
using Shapes = std::vector<std::pair<std::string, Shape>>;

constexpr std::int64_t kMostRanks = 1 << 16;
constexpr std::string_view kOptimizerSuffix = "_mp_rank_00_optim_states.pt";
/// Stands for the master weights, beside the names of the optimiser's moments.
constexpr const char* kMasters = "";

Shapes read_shapes(const Object& dict) {
  Shapes shapes;
  for (const auto& [name, shape] : dict.entries()) {
    shapes.emplace_back(name.text(), shape.integers());
    require_sane_shape(shapes.back().second, name.text());
  }
  return shapes;
}

/// An integer, an enum's value, or the largest of a list.
std::int64_t number_in(const Object& value) {
  if (value.kind() == Pickle::Kind::kInteger) return value.integer();
  std::int64_t most = 0;
  for (const Object& item : value.items()) most = std::max(most, item.integer());
  return most;
}

class Indexer {
 public:
  /// `prefix` is what precedes the rank in the optimiser files' names, of which there are at least `ranks`.
  Indexer(Folder& folder, std::string prefix, std::int64_t ranks, bool stage_3)
      : folder_(folder), prefix_(std::move(prefix)), ranks_(ranks), stage_3_(stage_3) {}

  Checkpoint run() {
    for (std::int64_t rank = 0; rank < ranks_; ++rank) {
      add_torch_file(checkpoint_, folder_, fmt::format("{}{}{}", prefix_, rank, kOptimizerSuffix),
                     [&](const TorchArchive& archive) { read_optimizer(archive, rank); });
    }
    for (std::int64_t rank = 0; rank < (stage_3_ ? ranks_ : 1); ++rank) {
      const std::string name = (stage_3_ ? fmt::format("zero_pp_rank_{}_", rank) : "") + "mp_rank_00_model_states.pt";
      add_torch_file(checkpoint_, folder_, name, [&](const TorchArchive& archive) { read_model(archive, rank); });
    }
    const auto sound = [](const CheckpointFile& file) { return file.fault.empty(); };
    if (!std::all_of(checkpoint_.files.begin(), checkpoint_.files.end(), sound)) return std::move(checkpoint_);
    for (const auto& [kind, by_rank] : flats_) {
      if (std::ssize(by_rank) != ranks_) throw Malformed("some ranks' files lack {}", kind);
      stage_3_ ? add_by_parameter(kind, by_rank) : add_by_group(kind, by_rank);
    }
    add_frozen();
    add_tied();
    return std::move(checkpoint_);
  }

 private:
  using Flats = std::vector<std::vector<StoredTensor>>;  // by rank, then group

  void read_optimizer(const TorchArchive& archive, std::int64_t rank) {
    const Object zero = archive.root().find("optimizer_state_dict");
    const Object masters = zero.find(stage_3_ ? "fp32_flat_groups" : "single_partition_of_fp32_groups");
    if (masters.is_none()) throw Malformed("holds no ZeRO partition of the weights");
    const std::int64_t ranks = number_in(zero.find("partition_count"));
    if (ranks < ranks_ || ranks > kMostRanks || (rank > 0 && !flats_.empty() && ranks != ranks_))
      throw Malformed("is one of {} partitions, but the folder has {}", ranks, ranks_);
    ranks_ = ranks;
    std::map<std::string, std::vector<StoredTensor>> own;
    for (const Object& flat : masters.items()) own[kMasters].push_back(archive.tensor(flat, "a flat group"));
    const Object base = zero.find(stage_3_ ? "optimizer_state_dict" : "base_optimizer_state");
    if (base.is_dict()) note_param_groups(checkpoint_, base.find("param_groups"));
    // An elastic checkpoint has a list, where others have a dict by index.
    archive.for_each_leaf(base.is_dict() ? base.find("state") : base, "",
                          [&](const std::string& key, const Object& value) {
                            const std::string kind = key.substr(key.find('.') + 1);
                            if (const auto text = plain_text_of(value)) checkpoint_.notes["optimizer." + kind] = *text;
                            if (!is_pickled_tensor(value)) return;
                            StoredTensor tensor = archive.tensor(value, "optimizer." + kind);
                            if (!tensor.shape.empty()) {
                              own[kind].push_back(std::move(tensor));
                            } else if (rank == 0 && key.starts_with("0.")) {
                              checkpoint_.tensors.push_back(std::move(tensor));
                            }
                          });
    for (auto& [kind, groups] : own) {
      if (groups.size() == masters.size()) {
        flats_[kind].push_back(std::move(groups));
      } else if (rank == 0) {
        checkpoint_.unread.push_back("optimizer." + kind);
      }
    }
    const Object paddings = zero.find("param_alignment_paddings");
    if (rank > 0 || paddings.is_none()) return;
    for (const Object& group : paddings.items()) {
      Shape& after = paddings_.emplace_back();
      for (const Object& count : group.items())
        after.push_back(std::clamp<std::int64_t>(count.integer(), 0, INT32_MAX));
    }
  }

  void read_model(const TorchArchive& archive, std::int64_t rank) {
    const Object root = archive.root();
    for (const auto& [name, part] : root.find("frozen_param_fragments").entries())
      frozen_parts_[std::string(name.text())].append(archive.tensor(part, std::string(name.text())));
    if (rank > 0) return;
    if (!root.find("autoep_layers").is_none() || !root.find("ds_autoep_layers").is_none())
      throw Malformed("has experts on several ranks, which are not read; convert it with DeepSpeed's ds_to_universal");
    // Without ZeRO's files, the module has all the weights.
    if (ranks_ > 0) {
      for (const Object& group : root.find("param_shapes").items()) groups_.push_back(read_shapes(group));
      frozen_ = read_shapes(root.find("frozen_param_shapes"));
    }
    for (const auto& [copy, first] : root.find("shared_params").entries()) tied_.emplace(first.text(), copy.text());
    add_rest_of_module(archive);
    note_progress(root);
  }

  /// Its buffers, and under stage 1 its frozen parameters. Stage 3 leaves an empty tensor for each parameter.
  void add_rest_of_module(const TorchArchive& archive) {
    std::set<std::string_view> known;
    for (const Shapes& group : groups_) {
      for (const auto& [name, shape] : group) known.insert(name);
    }
    for (const auto& [name, shape] : frozen_) known.insert(name);
    for (const auto& [first, copy] : tied_) known.insert(copy);
    archive.for_each_leaf(archive.root().find("module"), "", [&](const std::string& name, const Object& value) {
      if (known.contains(name) || value.is_none()) return;
      StoredTensor tensor = is_pickled_tensor(value) ? archive.tensor(value, name) : StoredTensor{};
      if (tensor.chunks.empty()) {
        checkpoint_.unread.push_back(name);
      } else {
        checkpoint_.tensors.push_back(std::move(tensor));
      }
    });
  }

  void note_progress(const Object& root) {
    for (const char* key : {"global_steps", "global_samples", "skipped_steps"}) {
      if (const auto text = plain_text_of(root.find(key))) checkpoint_.notes[key] = *text;
    }
    for (const char* key : {"optimizer", "lr_scheduler", "data_sampler", "ds_config"}) {
      if (!root.find(key).is_none()) checkpoint_.unread.emplace_back(key);
    }
  }

  StoredTensor& add_tensor(const std::string& kind, const std::pair<std::string, Shape>& parameter,
                           const FlatRanges& like) {
    const auto& [name, shape] = parameter;
    return checkpoint_.tensors.emplace_back(
        StoredTensor{kind.empty() ? name : fmt::format("optimizer.{}.{}", name, kind), shape, like.dtype()});
  }

  /// All but the padding at the end must belong to parameters.
  static void require_used_up(std::int64_t used, std::int64_t held, std::int64_t slack) {
    if (held - used > slack)
      throw Malformed("its partitions hold {} elements where the parameters have {}", held, used);
  }

  void add_by_group(const std::string& kind, const Flats& by_rank) {
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      FlatRanges flat;
      for (const std::vector<StoredTensor>& groups : by_rank) {
        if (groups.size() != groups_.size()) throw Malformed("its files disagree on the number of parameter groups");
        flat.append(groups[group]);
      }
      std::int64_t at = 0;
      for (std::size_t index = 0; index < groups_[group].size(); ++index) {
        const std::int64_t count = elements(groups_[group][index].second);
        flat.place(at, add_tensor(kind, groups_[group][index], flat), {0, count});
        at += count + (group < paddings_.size() && index < paddings_[group].size() ? paddings_[group][index] : 0);
      }
      require_used_up(at, flat.size(), 2 * ranks_);
    }
  }

  void add_by_parameter(const std::string& kind, const Flats& by_rank) {
    std::vector<FlatRanges> flats(ranks_);
    for (std::int64_t rank = 0; rank < ranks_; ++rank) {
      for (const StoredTensor& group : by_rank[rank]) flats[rank].append(group);
      if (flats[rank].dtype() != flats[0].dtype()) throw Malformed("its partitions differ in type");
    }
    std::int64_t at = 0;
    for (const Shapes& group : groups_) {
      for (const auto& parameter : group) {
        const std::int64_t count = elements(parameter.second), each = divide_up(count, ranks_);
        StoredTensor& tensor = add_tensor(kind, parameter, flats[0]);
        for (std::int64_t rank = 0; rank * each < count; ++rank)
          flats[rank].place(at, tensor, {rank * each, std::min(each, count - rank * each)});
        at += each;
      }
    }
    require_used_up(at, flats[0].size(), 0);
  }

  void add_frozen() {
    for (const auto& parameter : frozen_) {
      const FlatRanges& flat = frozen_parts_[parameter.first];
      flat.place(0, add_tensor(kMasters, parameter, flat), {0, elements(parameter.second)});
    }
  }

  void add_tied() {
    std::vector<StoredTensor> copies;
    for (const StoredTensor& tensor : checkpoint_.tensors) {
      for (auto [tie, end] = tied_.equal_range(tensor.name); tie != end; ++tie)
        copies.emplace_back(tensor).name = tie->second;
    }
    checkpoint_.tensors.insert(checkpoint_.tensors.end(), copies.begin(), copies.end());
  }

  Folder& folder_;
  std::string prefix_;
  std::int64_t ranks_;
  bool stage_3_;
  Checkpoint checkpoint_{CheckpointFormat::kDeepSpeed};
  std::map<std::string, Flats> flats_;
  std::vector<Shape> paddings_;  // by group, after each parameter
  std::vector<Shapes> groups_;
  Shapes frozen_;
  std::map<std::string, FlatRanges> frozen_parts_;
  std::multimap<std::string, std::string> tied_;
};

}  // namespace

std::optional<Checkpoint> index_deepspeed(Folder& folder) {
  const auto is_part = [](const std::string& name) { return glob_matches("*mp_rank_*_states.pt", name); };
  if (glob_matches("*zero_pp_rank_*_states.pt", folder.given_file()))
    throw InputError("{}: is one rank's part of a checkpoint; give its folder", folder.given_path());
  if (!folder.given_file().empty()) return std::nullopt;
  const std::vector<std::string> names = folder.names();
  if (std::none_of(names.begin(), names.end(), is_part)) return std::nullopt;
  std::string prefix = "zero_pp_rank_";
  std::int64_t ranks = 0;
  bool stage_3 = false;
  for (const std::string& name : names) {
    if ((is_part(name) && name.find("mp_rank_00_") == std::string::npos) || glob_matches("layer_*_states.pt", name)) {
      throw InputError("{}: is of a run with tensor, pipeline or expert parallelism; only ZeRO's own shards are read",
                       folder.path_of(name));
    }
    stage_3 = stage_3 || glob_matches("zero_pp_rank_*_model_states.pt", name);
    if (!name.ends_with(kOptimizerSuffix) || name.find("zero_pp_rank_") == std::string::npos) continue;
    if (name.starts_with("bf16_")) prefix = "bf16_zero_pp_rank_";
    ++ranks;
  }
  std::optional<Checkpoint> checkpoint;
  blaming_file(folder.path(), [&] {
    checkpoint = Indexer(folder, prefix, std::max<std::int64_t>(ranks, stage_3 ? 1 : 0), stage_3).run();
  });
  return checkpoint;
}

}  // namespace meshwright
