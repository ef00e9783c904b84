#include <algorithm>
#include <map>
#include <tuple>

#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/paddle.h"
#include "model/checkpoint/formats/pickle.h"
#include "model/checkpoint/formats/safetensors.h"

namespace meshwright {
namespace {

using Object = Pickle::Object;

struct Array {
  Shape shape;
  const StoredType* type = nullptr;
  std::int64_t offset = 0;
  bool column_major = false;
};

/// What the metadata says that a file holds under a tensor's name.
struct Listed {
  std::size_t tensor = 0;
  Box box;
  std::optional<Interval> flat;  // of the box's row-major elements
};

Array read_array(Object array, std::string_view name) {
  // paddle.save wraps a tensor as (name, array).
  if (array.short_name() == "tuple") array = array[0];
  if (array.kind() == Pickle::Kind::kSequence) array = array[1];
  const bool from_buffer = array.short_name() == "_frombuffer";
  if (!from_buffer && array.short_name() != "_reconstruct")
    throw Malformed("holds {} as something other than an array", name);
  const Object payload = from_buffer ? array[0] : array.state()[4], dtype = from_buffer ? array[1] : array.state()[2];
  if (payload.kind() != Pickle::Kind::kBytes)
    throw Malformed("holds {} as text; save with pickle protocol 4 or later", name);
  const std::string_view order = from_buffer ? array[3].text() : array.state()[3].integer() != 0 ? "F" : "C";
  Array found{(from_buffer ? array[2] : array.state()[1]).integers(),
              find_stored_type(&StoredType::numpy, dtype[0].text()), payload.extent().start, order == "F"};
  require_sane_shape(found.shape, name);
  if (found.type == nullptr || dtype.state()[1].text() == ">" || (order != "C" && order != "F")) {
    throw Malformed("holds {} in an unsupported type or order ({})", name, dtype[0].text());
  }
  if (payload.extent().size != elements(found.shape) * size_of(found.type->dtype)) {
    throw Malformed("holds {} bytes for {}, of shape {}", payload.extent().size, name, format_shape(found.shape));
  }
  return found;
}

Shape strides_of(const Array& array) {
  if (!array.column_major) return stored::row_major_strides(array.shape);
  const Shape reversed = stored::row_major_strides({array.shape.rbegin(), array.shape.rend()});
  return {reversed.rbegin(), reversed.rend()};
}

std::optional<Interval> flat_range(const Object& owner) {
  const Object range = owner.attribute("flattened_range");
  if (range.is_none()) return std::nullopt;
  const std::int64_t start = range[0].integer(), stop = range[1].integer();
  if (start < 0 || stop < start) throw Malformed("has the impossible flattened range {}:{}", start, stop);
  return Interval{start, stop - start};
}

class Indexer {
 public:
  Indexer(Folder& folder, std::string metadata) : folder_(folder), metadata_(std::move(metadata)) {}

  Checkpoint run() {
    blaming_file(folder_.path_of(metadata_), [&] { read_metadata(); });
    for (std::int32_t file = 0; file < std::ssize(listed_); ++file) {
      std::map<std::string, Array> arrays;
      scan_file(checkpoint_.files[file], [&] { arrays = read_arrays(file); });
      for (const Listed& listed : listed_[file]) {
        const Array& array = arrays[checkpoint_.tensors[listed.tensor].name];
        scan_file(checkpoint_.files[file], [&] { check_array(listed, array); });
        add_chunks(file, listed, checkpoint_.files[file].fault.empty() ? array : Array{stored::sizes(listed.box)});
      }
    }
    return std::move(checkpoint_);
  }

 private:
  /// A chunk's tensor, offset and flattened range, to the index entries that name it and their files.
  using Places = std::multimap<std::tuple<std::string_view, Shape, std::optional<Interval>>, std::pair<Object, Object>>;

  void read_metadata() {
    const std::int64_t bytes = folder_.size(metadata_).value_or(0);
    FileWindow file(folder_, metadata_, bytes);
    const Pickle pickle(file, {0, bytes});
    const Object root = pickle.root();
    if (root.short_name() != "Metadata") throw Malformed("is not the metadata of a Paddle checkpoint");
    work_left_ = pickle.values();
    Places places;
    for (const auto& entry : root.attribute("storage_metadata").entries()) {
      const Object& index = entry.first;
      places.emplace(std::tuple(index.attribute("tensor_key").text(), index.attribute("global_offset").integers(),
                                flat_range(index)),
                     entry);
    }
    std::map<std::string_view, Object> paths;
    for (const auto& [key, steps] : root.attribute("flat_mapping").entries()) paths.emplace(key.text(), steps);
    for (const auto& [key, chunks] : root.attribute("state_dict_metadata").entries()) {
      if (chunks.size() == 0) continue;
      add_tensor(key.text(), chunks);
      if (paths.contains(key.text())) checkpoint_.tensors.back().path = read_nested_path(paths.at(key.text()));
      for (const Object& chunk : chunks.items()) list_chunk(chunk, places);
    }
  }

  void spend() {
    if (--work_left_ < 0) throw Malformed("lists the same chunks over and over");
  }

  /// Older metadata has neither the global shape nor the type.
  void add_tensor(std::string_view name, const Object& chunks) {
    StoredTensor& tensor = checkpoint_.tensors.emplace_back(StoredTensor{std::string(name)});
    const Object shape = chunks[0].attribute("global_shape"), dtype = chunks[0].attribute("dtype");
    if (shape.is_none()) {
      tensor.shape.resize(chunks[0].attribute("local_shape").integers().size());
      for (const Object& chunk : chunks.items()) {
        tensor.shape = shape_reaching(chunk.attribute("global_offset").integers(),
                                      chunk.attribute("local_shape").integers(), tensor.shape, name);
      }
    } else {
      tensor.shape = shape.integers();
      require_sane_shape(tensor.shape, name);
    }
    typed_.push_back(!dtype.is_none());
    if (dtype.is_none()) return;
    const std::string_view type_name = split(dtype.text(), '.').back();
    const StoredType* type = find_stored_type(&StoredType::paddle, type_name == "uint16" ? "bfloat16" : type_name);
    if (type == nullptr) throw Malformed("{} has the unsupported dtype {}", name, dtype.text());
    set_stored_type(tensor, *type);
  }

  /// Lists the chunk under each file that has a replica of it.
  void list_chunk(const Object& chunk, const Places& places) {
    spend();
    const StoredTensor& tensor = checkpoint_.tensors.back();
    const Shape offsets = chunk.attribute("global_offset").integers(),
                sizes = chunk.attribute("local_shape").integers();
    const Listed listed{checkpoint_.tensors.size() - 1, box_inside(offsets, sizes, tensor.shape, tensor.name),
                        flat_range(chunk)};
    if (listed.flat && listed.flat->end() > elements(sizes)) {
      throw Malformed("{} has a flattened range that ends at {}, past its chunk of {}", tensor.name, listed.flat->end(),
                      format_shape(sizes));
    }
    if (elements(sizes) == 0) return;
    for (auto [place, end] = places.equal_range({tensor.name, offsets, listed.flat}); place != end; ++place) {
      spend();
      const Object indexed_sizes = place->second.first.attribute("local_shape");
      if (indexed_sizes.is_none() || indexed_sizes.integers() == sizes) {
        const std::int32_t file = file_named(std::string(place->second.second.text()));
        require_one_chunk_a_file(file, listed);
        listed_[file].push_back(listed);
      }
    }
  }

  /// A file has one array under each name, which would otherwise pass for both chunks.
  void require_one_chunk_a_file(std::int32_t file, const Listed& listed) const {
    const Listed* last = listed_[file].empty() ? nullptr : &listed_[file].back();
    if (last != nullptr && last->tensor == listed.tensor && (last->box != listed.box || last->flat != listed.flat)) {
      throw Malformed("places two chunks of {} in {}", checkpoint_.tensors[listed.tensor].name,
                      checkpoint_.files[file].name);
    }
  }

  std::int32_t file_named(const std::string& name) {
    if (!files_.contains(name)) {
      require_inside_folder(name, folder_.path_of(metadata_));
      files_[name] = add_file(checkpoint_, folder_, name);
      listed_.emplace_back();
    }
    return files_[name];
  }

  std::map<std::string, Array> read_arrays(std::int32_t index) {
    const CheckpointFile& file = checkpoint_.files[index];
    std::map<std::string, Array> arrays;
    if (file.name.ends_with(".safetensors")) {
      for (const StoredTensor& tensor : read_safetensors_header(folder_, file, index).tensors) {
        arrays[tensor.name] = {tensor.shape, &stored_type_of(tensor), tensor.chunks[0].offset};
      }
      return arrays;
    }
    for (const Listed& listed : listed_[index]) arrays[checkpoint_.tensors[listed.tensor].name];
    FileWindow window(folder_, file.name, file.bytes);
    const Pickle pickle(window, {0, file.bytes});
    for (const auto& [key, value] : pickle.root().entries()) {
      const auto wanted = arrays.find(std::string(key.text()));
      if (wanted != arrays.end()) wanted->second = read_array(value, key.text());
    }
    return arrays;
  }

  /// Saving again into a folder can leave old metadata beside new arrays.
  void check_array(const Listed& listed, const Array& array) {
    StoredTensor& tensor = checkpoint_.tensors[listed.tensor];
    if (array.type == nullptr) throw Malformed("lacks {}, which the metadata places in it", tensor.name);
    if (!typed_[listed.tensor]) set_stored_type(tensor, *array.type);
    typed_[listed.tensor] = true;
    const Shape expected = listed.flat ? Shape{listed.flat->size} : stored::sizes(listed.box);
    const bool lone = elements(expected) == 1 && elements(array.shape) == 1;
    if ((array.shape != expected && !lone) || array.type->numpy != stored_type_of(tensor).numpy ||
        size_of(array.type->dtype) != size_of(tensor.dtype)) {
      throw Malformed("holds {} as {} {}, but the metadata says {} {}", tensor.name, array.type->torch,
                      format_shape(array.shape), stored_type_of(tensor).torch, format_shape(expected));
    }
  }

  void add_chunks(std::int32_t file, const Listed& listed, const Array& array) {
    StoredTensor& tensor = checkpoint_.tensors[listed.tensor];
    const Shape sizes = stored::sizes(listed.box), row_major = stored::row_major_strides(sizes);
    if (!listed.flat) {
      tensor.chunks.push_back({listed.box, file, array.offset, array.shape == sizes ? strides_of(array) : row_major});
      return;
    }
    for (const auto& [box, position] : stored::boxes_of_range(listed.box, *listed.flat)) {
      tensor.chunks.push_back(
          {box, file, array.offset + (position - listed.flat->start) * size_of(tensor.dtype), row_major});
    }
  }

  Folder& folder_;
  std::string metadata_;
  std::int64_t work_left_ = 0;
  Checkpoint checkpoint_{CheckpointFormat::kPaddle};
  std::vector<bool> typed_;  // by tensor
  std::map<std::string, std::int32_t> files_;
  std::vector<std::vector<Listed>> listed_;  // by file
};

}  // namespace

std::optional<Checkpoint> index_paddle(Folder& folder) {
  std::optional<std::pair<std::int64_t, std::string>> newest;
  for (const std::string& name : folder.given_file().empty() ? folder.names() : std::vector{folder.given_file()}) {
    if (!name.ends_with(".metadata")) continue;
    const std::pair save(parse_integer(name.substr(0, name.rfind('.'))).value_or(-1), name);
    if (!newest || save > *newest) newest = save;
  }
  return newest ? std::optional(Indexer(folder, newest->second).run()) : std::nullopt;
}

}  // namespace meshwright
