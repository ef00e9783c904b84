#include "model/checkpoint/boxes.h"
#include "model/checkpoint/formats/pickle_writer.h"
#include "model/checkpoint/formats/torch.h"
#include "model/checkpoint/formats/zip.h"

namespace meshwright {
namespace {

using namespace pickled;

constexpr int kProtocol = 2;

std::string metadata_class(std::string_view name) { return global("torch.distributed.checkpoint.metadata", name); }

std::string torch_size(const Shape& shape) { return call(global("torch", "Size"), integers(shape)); }

std::string rebuilt_tensor(const StoredTensor& tensor, const Shape& sizes) {
  const StoredType& type = stored_type_of(tensor);
  const bool typed = !type.torch_storage.empty();
  const std::string storage_class =
      typed ? global("torch", type.torch_storage) : global("torch.storage", "UntypedStorage");
  const std::int64_t count = elements(sizes) * (typed ? 1 : size_of(tensor.dtype));
  const std::string storage = tuple(text("storage") + storage_class + text("0") + text("cpu") + integer(count));
  return call(global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3"),
              storage + op(PickleOp::kBinPersId) + integer(0) + integers(sizes) +
                  integers(stored::row_major_strides(sizes)) + flag(false) +
                  call(global("collections", "OrderedDict"), "") + (typed ? "" : global("torch", type.torch)));
}

std::string tensor_metadata(const StoredTensor& tensor) {
  const std::string properties =
      tuple(global("torch", stored_type_of(tensor).torch) +
            call(global("torch.serialization", "_get_layout"), text("torch.strided")) + flag(false) +
            call(metadata_class("_MEM_FORMAT_ENCODING"), integer(0)) + flag(false));
  std::string chunks;
  for (const Chunk& chunk : tensor.chunks) {
    chunks += instance(
        metadata_class("ChunkStorageMetadata"),
        fields({{"offsets", torch_size(stored::starts(chunk.box))}, {"sizes", torch_size(stored::sizes(chunk.box))}}));
  }
  return instance(metadata_class("TensorStorageMetadata"),
                  fields({{"properties", instance(metadata_class("TensorProperties"), properties)},
                          {"size", torch_size(tensor.shape)},
                          {"chunks", list(chunks)}}));
}

std::string storage_entry(const std::string& name, const std::string& offset, const std::string& file, Interval range) {
  return instance(metadata_class("MetadataIndex"),
                  fields({{"fqn", text(name)}, {"offset", offset}, {"index", none()}})) +
         instance(
             global("torch.distributed.checkpoint.filesystem", "_StorageInfo"),
             fields(
                 {{"relative_path", text(file)}, {"offset", integer(range.start)}, {"length", integer(range.size)}}));
}

std::int32_t file_of(Draft& draft, Rank rank) { return draft.file(fmt::format("__{}_0.distcp", rank), rank); }

}  // namespace

Envelope torch_envelope(const StoredTensor& tensor, const Box& box, std::uint32_t crc) {
  return zip_around({{"archive/data.pkl", document(kProtocol, rebuilt_tensor(tensor, stored::sizes(box)))},
                     {"archive/byteorder", "little"},
                     {"archive/version", "3\n"}},
                    "archive/data/0", stored::volume(box) * size_of(tensor.dtype), crc);
}

std::string torch_archive_of(const std::string& value) {
  const std::string pickle = document(kProtocol, value);
  const Envelope zip = zip_around({{"archive/byteorder", "little"}, {"archive/version", "3\n"}}, "archive/data.pkl",
                                  std::ssize(pickle), update_crc(0, pickle.data(), std::ssize(pickle)));
  return zip.before + pickle + zip.after;
}

void lay_out_torch(Draft& draft, const CheckpointContents& contents) {
  std::string entries, paths, storage;
  for (StoredTensor& tensor : draft.tensors) {
    for (Chunk& chunk : tensor.chunks) {
      const Interval range = draft.append(file_of(draft, chunk.file), tensor, chunk);
      storage += storage_entry(tensor.name, torch_size(stored::starts(chunk.box)), draft.files[chunk.file].name, range);
    }
    entries += text(tensor.name) + tensor_metadata(tensor);
    paths += text(tensor.name) + nested_path(tensor.path, tensor.name);
  }
  for (const CarriedItem& item : contents.items) {
    DraftFile& file = draft.files[file_of(draft, 0)];
    storage += storage_entry(item.name, none(), file.name, file.append(item.archive));
    entries += text(item.name) + instance(metadata_class("BytesStorageMetadata"), fields({}));
    paths += text(item.name) + nested_path(item.path, item.name);
  }
  draft.small_files[".metadata"] =
      document(kProtocol, instance(metadata_class("Metadata"), fields({{"state_dict_metadata", dict(entries)},
                                                                       {"planner_data", dict(paths)},
                                                                       {"storage_data", dict(storage)},
                                                                       {"version", text("1.0.0")}})));
}

}  // namespace meshwright
