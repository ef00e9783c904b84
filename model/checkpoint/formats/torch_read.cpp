#include <algorithm>
#include <map>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/pickle.h"
#include "model/checkpoint/formats/torch.h"
#include "model/checkpoint/formats/torch_archive.h"

namespace meshwright {
namespace {

using Object = Pickle::Object;

/// A range of a data file that the metadata names.
struct Archive {
  Interval range;
  bool compressed = false;
  std::int32_t tensor = -1;  // none for an item
  std::size_t chunk = 0;
};

class Indexer {
 public:
  explicit Indexer(Folder& folder) : folder_(folder) {}

  void read_metadata(const std::string& name) {
    path_ = folder_.path_of(name);
    const std::int64_t bytes = folder_.size(name).value_or(0);
    FileWindow file(folder_, name, bytes);
    const Pickle pickle(file, {0, bytes});
    const Object root = pickle.root();
    // Megatron Core derives a class of its own.
    if (!root.short_name().ends_with("Metadata")) throw Malformed("is not the metadata of a PyTorch checkpoint");
    if (!root.attribute("mcore_data").entries().empty()) checkpoint_.unread.emplace_back("mcore_data");
    chunks_left_ = pickle.values();
    Places places;
    for (const auto& [index, place] : root.attribute("storage_data").entries()) {
      const Object offset = index.attribute("offset");
      places.emplace(std::pair(index.attribute("fqn").text(), offset.is_none() ? Shape{} : offset.integers()), place);
    }
    std::map<std::string_view, Object> paths;
    for (const auto& [key, steps] : root.attribute("planner_data").entries()) paths.emplace(key.text(), steps);
    for (const auto& [key, entry] : root.attribute("state_dict_metadata").entries()) {
      const auto steps = paths.find(key.text());
      NestedPath path = steps != paths.end() ? read_nested_path(steps->second) : NestedPath{};
      if (entry.short_name() == "BytesStorageMetadata") {
        add_item({.name = std::string(key.text()), .path = std::move(path)}, places);
      } else {
        add_chunks(add_tensor({.name = std::string(key.text()), .path = std::move(path)}, entry), entry, places);
      }
    }
  }

  Checkpoint finish() {
    for (std::size_t file = 0; file < archives_.size(); ++file) {
      scan_file(checkpoint_.files[file], [&] { scan(checkpoint_.files[file], archives_[file]); });
    }
    return std::move(checkpoint_);
  }

 private:
  using Places = std::map<std::pair<std::string_view, Shape>, Object>;

  std::int32_t add_archive(const Object& place, std::int32_t tensor, std::size_t chunk) {
    const std::string name(place.attribute("relative_path").text());
    if (!files_.contains(name)) {
      require_inside_folder(name, path_);
      files_[name] = add_file(checkpoint_, folder_, name);
      archives_.emplace_back();
    }
    const Interval range{place.attribute("offset").integer(), place.attribute("length").integer()};
    if (std::min(range.start, range.size) < 0 || std::max(range.start, range.size) > limits::kTensorBytes) {
      throw Malformed("names an impossible range of {}", name);
    }
    const Object transforms = place.attribute("transform_descriptors");
    archives_[files_[name]].push_back({range, !transforms.is_none() && transforms.size() > 0, tensor, chunk});
    return files_[name];
  }

  void add_item(StoredItem item, const Places& places) {
    const auto place = places.find({item.name, {}});
    if (place == places.end() || !entries_.emplace(item.name, -1).second) return;
    item.file = add_archive(place->second, -1, 0);
    item.extent = archives_[item.file].back().range;
    checkpoint_.items.push_back(std::move(item));
  }

  /// Where each rank wrote metadata of its own, a tensor comes more than once.
  std::int32_t add_tensor(StoredTensor tensor, const Object& entry) {
    tensor.shape = entry.attribute("size").integers();
    require_sane_shape(tensor.shape, tensor.name);
    const Object properties = entry.attribute("properties");
    const Object dtype =
        properties.state().kind() == Pickle::Kind::kDict ? properties.attribute("dtype") : properties.state()[0];
    const StoredType* type = find_stored_type(&StoredType::torch, dtype.short_name());
    if (type == nullptr) throw Malformed("{} has the unsupported dtype {}", tensor.name, dtype.name());
    set_stored_type(tensor, *type);
    const auto [known, fresh] = entries_.emplace(tensor.name, static_cast<std::int32_t>(checkpoint_.tensors.size()));
    if (fresh) {
      checkpoint_.tensors.push_back(std::move(tensor));
    } else if (known->second < 0 || checkpoint_.tensors[known->second].shape != tensor.shape) {
      throw Malformed("disagrees with other metadata on the shape of {}", tensor.name);
    }
    return known->second;
  }

  /// A chunk that is stored nowhere is left out, and so shows as a hole.
  void add_chunks(std::int32_t index, const Object& entry, const Places& places) {
    StoredTensor& tensor = checkpoint_.tensors[index];
    for (const Object& chunk : entry.attribute("chunks").items()) {
      if (--chunks_left_ < 0) throw Malformed("lists the same chunks over and over");
      const Shape offsets = chunk.attribute("offsets").integers(), sizes = chunk.attribute("sizes").integers();
      const Box box = box_inside(offsets, sizes, tensor.shape, tensor.name);
      const auto place = places.find({tensor.name, offsets});
      if (place == places.end() || elements(sizes) == 0) continue;
      const std::int32_t file = add_archive(place->second, index, tensor.chunks.size());
      tensor.chunks.push_back({box, file, 0, stored::row_major_strides(sizes)});
    }
  }

  void scan(const CheckpointFile& file, std::vector<Archive>& archives) {
    std::sort(archives.begin(), archives.end(), [](const Archive& a, const Archive& b) { return a.range < b.range; });
    std::int64_t end = 0;
    for (const Archive& archive : archives) end = std::max(end, archive.range.end());
    require_length(file, end);
    FileWindow window(folder_, file.name, file.bytes);
    for (const Archive& archive : archives) {
      if (archive.compressed) throw Malformed("is compressed, so it cannot be read by range; save without extensions");
      if (archive.tensor < 0) continue;
      StoredTensor& tensor = checkpoint_.tensors[archive.tensor];
      Chunk& chunk = tensor.chunks[archive.chunk];
      const TorchArchive saved(window, archive.range, checkpoint_, chunk.file);
      const StoredTensor held = saved.tensor(saved.root(), tensor.name);
      // Megatron leaves the dims of its stacked layers and experts off some chunks.
      const Shape sizes = stored::sizes(chunk.box);
      const auto left_off = std::ssize(sizes) - std::ssize(held.shape);
      if (left_off < 0 || elements(held.shape) != elements(sizes) ||
          !std::equal(held.shape.begin(), held.shape.end(), sizes.begin() + left_off) ||
          &stored_type_of(held) != &stored_type_of(tensor)) {
        throw Malformed("holds a chunk of {} whose shape or type is not what the metadata says", tensor.name);
      }
      saved.require_intact_pickle();
      chunk.offset = held.chunks[0].offset;
      std::copy(held.chunks[0].strides.begin(), held.chunks[0].strides.end(), chunk.strides.begin() + left_off);
    }
  }

  Folder& folder_;
  std::string path_;  // of the metadata being read
  std::int64_t chunks_left_ = 0;
  Checkpoint checkpoint_{CheckpointFormat::kTorch};
  std::map<std::string, std::int32_t> files_;
  std::map<std::string, std::int32_t> entries_;  // a tensor's index, or -1 for an item
  std::vector<std::vector<Archive>> archives_;   // by file
};

std::vector<std::string> metadata_files(Folder& folder) {
  const bool given = !folder.given_file().empty();
  std::vector<std::string> names = given ? std::vector{folder.given_file()} : folder.names();
  if (std::binary_search(names.begin(), names.end(), ".metadata")) return {".metadata"};
  std::erase_if(names, [](const std::string& name) { return !glob_matches("__*.metadata", name); });
  return names;
}

}  // namespace

std::optional<Checkpoint> index_torch(Folder& folder) {
  const std::vector<std::string> names = metadata_files(folder);
  if (names.empty()) return std::nullopt;
  Indexer indexer(folder);
  for (const std::string& name : names) blaming_file(folder.path_of(name), [&] { indexer.read_metadata(name); });
  return indexer.finish();
}

}  // namespace meshwright
