#include <algorithm>
#include <map>
#include <set>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/torch_archive.h"
#include "model/checkpoint/formats/torch_save.h"
#include "model/checkpoint/views.h"
#include "model/mesh/layout.h"

namespace meshwright {
namespace {

using Object = Pickle::Object;

constexpr std::string_view kModelPrefix = "model_world_size_";
constexpr std::int64_t kMostRanks = 1 << 16;

/// One rank's part of a tensor, before the mesh's shape is known.
struct Part {
  StoredTensor local;
  Shape offsets;      // of a ShardedTensor's shard
  Shape coordinates;  // of a DTensor's rank in its mesh
};

struct Distributed {
  Shape shape;
  bool plain = false;
  std::vector<Placement> placements;
  std::vector<Part> parts;
};

std::vector<Placement> read_placements(const Object& placements, std::size_t dims, const std::string& name) {
  if (placements.size() > limits::kMeshAxes) throw Malformed("places {} on too many mesh axes", name);
  std::vector<Placement> read;
  for (const Object& placement : placements.items()) {
    Placement& axis = read.emplace_back();
    if (placement.short_name() == "Replicate") continue;
    const bool strided = placement.short_name() == "_StridedShard";
    if (!strided && placement.short_name() != "Shard")
      throw Malformed("holds {} with the placement {}, which is no whole value", name, placement.short_name());
    const std::int64_t dim = placement.attribute("dim").integer();
    if (dim < 0 || dim >= static_cast<std::int64_t>(dims)) throw Malformed("shards a dim that {} lacks", name);
    axis = Placement::shard(static_cast<int>(dim));
    // FSDP cuts what tensor parallelism has cut already.
    axis.shard_order = strided ? 1 : 0;
  }
  return read;
}

/// The state dicts of all ranks, by tensor.
class Gatherer {
 public:
  void add(const TorchArchive& archive, const std::string& name, const Object& value) {
    const std::string_view type = value.short_name() == "_rebuild_from_type_v2" ? value[1].short_name() : "";
    const auto [entry, fresh] = tensors.try_emplace(name);
    if (fresh) order.push_back(name);
    Distributed& tensor = entry->second;
    const bool plain = type != "DTensor" && type != "ShardedTensor";
    Shape shape;
    std::vector<Placement> placements;
    if (plain) {
      shape = tensor.parts.emplace_back(Part{archive.tensor(value, name)}).local.shape;
    } else {
      shape = value[2][2].integers();
      require_sane_shape(shape, name);
    }
    if (type == "DTensor") {
      const Object spec = value[3].field("_spec"), at = spec.attribute("mesh").attribute("_coordinate_on_dim");
      placements = read_placements(spec.attribute("placements"), shape.size(), name);
      if (!at.is_none())
        tensor.parts.push_back({archive.tensor(value[3].field("_local_tensor"), name), {}, at.integers()});
    } else if (type == "ShardedTensor") {
      for (const Object& shard : value[3][0].items()) {
        tensor.parts.push_back({archive.tensor(shard.attribute("tensor"), name),
                                shard.attribute("metadata").attribute("shard_offsets").integers()});
      }
    }
    if (fresh) std::tie(tensor.shape, tensor.plain, tensor.placements) = std::tie(shape, plain, placements);
    if (plain != tensor.plain || placements != tensor.placements || (!plain && shape != tensor.shape))
      throw Malformed("disagrees with another rank's file on {}", name);
  }

  std::map<std::string, Distributed> tensors;
  std::vector<std::string> order;
};

/// Every rank's file names its own place, so the furthest places give the mesh's shape.
Mesh mesh_of(const Distributed& tensor, const std::string& name) {
  Mesh mesh{Shape(tensor.placements.size(), 1)};
  for (const Part& part : tensor.parts) {
    bool sound = part.coordinates.size() == mesh.shape.size();
    for (std::size_t axis = 0; sound && axis < mesh.shape.size(); ++axis) {
      sound = part.coordinates[axis] >= 0 && part.coordinates[axis] < kMostRanks;
      if (sound) mesh.shape[axis] = std::max(mesh.shape[axis], part.coordinates[axis] + 1);
    }
    if (!sound) throw Malformed("places {} outside its mesh", name);
  }
  require_sane_shape(mesh.shape, name);
  return mesh;
}

/// `complete` says that every rank's file was read, without which the mesh is not known.
StoredTensor joined(const Distributed& tensor, const std::string& name, bool complete) {
  StoredTensor whole = empty_like(tensor.parts.front().local, name, tensor.shape);
  const Layout layout{mesh_of(tensor, name), tensor.placements};
  for (const Part& part : tensor.parts) {
    if (part.local.dtype != whole.dtype) throw Malformed("the ranks hold {} in different types", name);
    Shape offsets = tensor.plain ? Shape(tensor.shape.size()) : part.offsets;
    if (!tensor.placements.empty()) {
      if (!complete) continue;
      std::int64_t position = 0;
      for (std::size_t axis = 0; axis < part.coordinates.size(); ++axis)
        position = position * layout.mesh.shape[axis] + part.coordinates[axis];
      const Region region = region_at(tensor.shape, layout, position);
      if (local_shape(region) != part.local.shape && elements(local_shape(region)) + elements(part.local.shape) > 0) {
        throw Malformed("a rank holds {} of {}, but its placements give {}", format_shape(part.local.shape), name,
                        format_shape(local_shape(region)));
      }
      for (const std::vector<Interval>& kept : region) offsets.push_back(kept.front().start);
    }
    if (part.local.chunks.empty()) continue;
    whole.chunks.push_back(part.local.chunks.front());
    whole.chunks.back().box = box_inside(offsets, part.local.shape, tensor.shape, name);
  }
  return whole;
}

/// FSDP1 keeps its state by flat parameter, each rank having the next range.
StoredTensor end_to_end(const Distributed& tensor, const std::string& name) {
  FlatRanges flat;
  for (const Part& part : tensor.parts) flat.append(part.local);
  StoredTensor whole = empty_like(tensor.parts.front().local, name, {flat.size()});
  flat.place(0, whole, {0, flat.size()});
  return whole;
}

class Indexer {
 public:
  Indexer(Folder& folder, std::int64_t ranks) : folder_(folder), ranks_(ranks) {}

  Checkpoint run(bool with_optimizer) {
    const bool whole_model = read_files("model", [&](const TorchArchive& archive) {
      archive.for_each_leaf(archive.root(), "", [&](const std::string& name, const Object& value) {
        if (is_pickled_tensor(value)) return model_.add(archive, name, value);
        if (checkpoint_.files.size() == 1 && !value.is_none()) checkpoint_.unread.push_back(name);
      });
    });
    for (const auto& [name, tensor] : model_.tensors) {
      if (!tensor.parts.empty()) checkpoint_.tensors.push_back(joined(tensor, name, whole_model));
    }
    if (with_optimizer) add_optimizer();
    return std::move(checkpoint_);
  }

 private:
  bool read_files(std::string_view kind, const std::function<void(const TorchArchive&)>& read) {
    bool complete = true;
    for (std::int64_t rank = 0; rank < ranks_; ++rank) {
      const std::string name = fmt::format("{}_world_size_{}_rank_{}.pt", kind, ranks_, rank);
      CheckpointFile& file = checkpoint_.files[add_torch_file(checkpoint_, folder_, name, read)];
      if (file.fault.empty()) continue;
      complete = false;
      if (kind == "optim") file.lost_tensors = {"optimizer.state"};
    }
    return complete;
  }

  /// The state dict's distributed tensors in order, a tied one once: what `model.parameters()` gave the optimiser.
  std::vector<std::string> parameters() const {
    std::vector<std::string> names;
    std::set<std::pair<std::int32_t, std::int64_t>> seen;
    for (const std::string& name : model_.order) {
      const Distributed& tensor = model_.tensors.at(name);
      if (tensor.plain || tensor.parts.empty()) continue;
      const std::vector<Chunk>& chunks = tensor.parts.front().local.chunks;
      if (chunks.empty() || seen.emplace(chunks[0].file, chunks[0].offset).second) names.push_back(name);
    }
    return names;
  }

  void add_optimizer() {
    Gatherer state;
    std::size_t optimized = 0;  // parameters, where one group has them all
    const bool complete = read_files("optim", [&](const TorchArchive& archive) {
      const Object groups = archive.root().find("param_groups");
      note_param_groups(checkpoint_, groups);
      if (!groups.is_none() && groups.size() == 1) optimized = groups[0].find("params").size();
      archive.for_each_leaf(archive.root().find("state"), "", [&](const std::string& name, const Object& value) {
        if (is_pickled_tensor(value)) return state.add(archive, name, value);
        if (const auto text = plain_text_of(value)) checkpoint_.notes["optimizer.state." + name] = *text;
      });
    });
    const std::vector<std::string> names = parameters();
    const auto parameter_of = [&](const std::string& key) -> const std::string* {
      const std::int64_t index = parse_integer(key.substr(0, key.find('.'))).value_or(-1);
      return index >= 0 && index < std::ssize(names) && key.find('.') != std::string::npos ? &names[index] : nullptr;
    };
    const bool named =
        optimized == names.size() && std::all_of(state.tensors.begin(), state.tensors.end(), [&](const auto& entry) {
          const std::string* parameter = parameter_of(entry.first);
          return parameter != nullptr &&
                 (entry.second.shape.empty() ||
                  (!entry.second.plain && entry.second.shape == model_.tensors[*parameter].shape));
        });
    for (const auto& [key, tensor] : state.tensors) {
      if (tensor.parts.empty() || !complete) continue;
      const std::string name = "optimizer." + (named ? *parameter_of(key) + key.substr(key.find('.')) : "state." + key);
      checkpoint_.tensors.push_back(tensor.plain && tensor.shape.size() == 1 ? end_to_end(tensor, name)
                                                                             : joined(tensor, name, complete));
    }
  }

  Folder& folder_;
  std::int64_t ranks_;
  Checkpoint checkpoint_{CheckpointFormat::kVerl};
  Gatherer model_;
};

}  // namespace

std::optional<Checkpoint> index_verl(Folder& folder) {
  const std::string& given = folder.given_file();
  if (glob_matches("*_world_size_*_rank_*.pt", given))
    throw InputError("{}: is one rank's part of a checkpoint; give its folder", folder.given_path());
  if (!given.empty()) return std::nullopt;
  std::set<std::int64_t> worlds;
  bool with_optimizer = false;
  for (const std::string& name : folder.names()) {
    with_optimizer = with_optimizer || glob_matches("optim_world_size_*_rank_*.pt", name);
    if (!glob_matches("model_world_size_*_rank_*.pt", name)) continue;
    worlds.insert(parse_integer(split(name.substr(kModelPrefix.size()), '_').front()).value_or(0));
  }
  if (worlds.empty()) return std::nullopt;
  if (worlds.size() > 1)
    throw InputError("{}: holds saves of {} and of {} ranks; keep one", folder.path(), *worlds.begin(),
                     *worlds.rbegin());
  if (*worlds.begin() < 1 || *worlds.begin() > kMostRanks)
    throw InputError("{}: its files name a world size outside 1 to {}", folder.path(), kMostRanks);
  std::optional<Checkpoint> checkpoint;
  blaming_file(folder.path(), [&] { checkpoint = Indexer(folder, *worlds.begin()).run(with_optimizer); });
  return checkpoint;
}

}  // namespace meshwright
