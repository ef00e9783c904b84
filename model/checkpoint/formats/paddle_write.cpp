#include <algorithm>

#include "model/checkpoint/boxes.h"
#include "model/checkpoint/formats/paddle.h"
#include "model/checkpoint/formats/pickle_writer.h"

namespace meshwright {
namespace {

using namespace pickled;

constexpr int kProtocol = 4;

std::string bytes_header(std::int64_t bytes) {
  std::string header = op(PickleOp::kBinBytes8);
  append_number<std::int64_t>(header, bytes);
  return header;
}

std::string numpy_dtype(const StoredType& type) {
  const std::string state = integer(3) + text(size_of(type.dtype) == 1 ? "|" : "<") + none() + none() + none() +
                            integer(-1) + integer(-1) + integer(0);
  return call(global("numpy", "dtype"), text(type.numpy) + flag(false) + flag(true)) + tuple(state) +
         op(PickleOp::kBuild);
}

std::int32_t file_numbered(Draft& draft, std::int64_t number, Rank owner) {
  const std::int32_t file = draft.file(fmt::format("{}_0.distcp", number), owner);
  if (draft.files[file].bytes == 0)
    draft.files[file].append(op(PickleOp::kProto) + char{kProtocol} + op(PickleOp::kEmptyDict));
  return file;
}

}  // namespace

Envelope paddle_envelope(const StoredTensor& tensor, const Box& box) {
  const StoredType& type = stored_type_of(tensor);
  if (type.numpy.empty()) throw InputError("{} is {}, which a Paddle checkpoint cannot hold", tensor.name, type.torch);
  // NumPy 2 still loads the names of NumPy 1.
  const std::string empty_array = call(global("numpy.core.multiarray", "_reconstruct"),
                                       global("numpy", "ndarray") + integers({0}) + bytes_header(1) + "b");
  return {text(tensor.name) + empty_array + op(PickleOp::kMark) + integer(1) + integers(stored::sizes(box)) +
              numpy_dtype(type) + flag(false) + bytes_header(stored::volume(box) * size_of(tensor.dtype)),
          op(PickleOp::kTuple) + op(PickleOp::kBuild) + op(PickleOp::kSetItem)};
}

void lay_out_paddle(Draft& draft) {
  const std::string_view module = draft.output.paddle_before_3_2 ? "paddle.distributed.checkpoint.metadata"
                                                                 : "paddle.distributed.flex_checkpoint.dcp.metadata";
  std::int64_t ranks = 1;
  for (const StoredTensor& tensor : draft.tensors) {
    for (const Chunk& chunk : tensor.chunks) ranks = std::max<std::int64_t>(ranks, chunk.file + 1);
  }
  std::string entries, storage, paths;
  for (StoredTensor& tensor : draft.tensors) {
    std::string chunks;
    // A file holds one box of a tensor, so a rank's further boxes go in files numbered past the ranks.
    std::map<Rank, std::int64_t> boxes_of_rank;
    for (Chunk& chunk : tensor.chunks) {
      const Rank rank = chunk.file;
      draft.append(file_numbered(draft, rank + ranks * boxes_of_rank[rank]++, rank), tensor, chunk);
      const std::string offset = integers(stored::starts(chunk.box)), sizes = integers(stored::sizes(chunk.box));
      chunks += instance(global(module, "LocalTensorMetadata"), fields({{"global_offset", offset},
                                                                        {"local_shape", sizes},
                                                                        {"dtype", text(stored_type_of(tensor).paddle)},
                                                                        {"global_shape", integers(tensor.shape)},
                                                                        {"is_flattened", flag(false)},
                                                                        {"flattened_range", none()}}));
      storage += instance(global(module, "LocalTensorIndex"), fields({{"tensor_key", text(tensor.name)},
                                                                      {"global_offset", offset},
                                                                      {"is_flattened", flag(false)},
                                                                      {"flattened_range", none()},
                                                                      {"replica_id", none()},
                                                                      {"local_shape", sizes}})) +
                 text(draft.files[chunk.file].name);
    }
    entries += text(tensor.name) + list(chunks);
    paths += text(tensor.name) + nested_path(tensor.path, tensor.name);
  }
  for (DraftFile& file : draft.files) file.append(op(PickleOp::kStop));
  draft.small_files["0.metadata"] =
      document(kProtocol, instance(global(module, "Metadata"), fields({{"state_dict_metadata", dict(entries)},
                                                                       {"storage_metadata", dict(storage)},
                                                                       {"flat_mapping", dict(paths)}})));
}

}  // namespace meshwright
