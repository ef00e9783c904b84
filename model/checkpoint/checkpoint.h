#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/mesh/dtype.h"
#include "model/mesh/region.h"

namespace meshwright {

/// The first four are written too. Megatron's is PyTorch's format under its own names, and is read as that.
enum class CheckpointFormat : std::uint8_t {
  kSafetensors,
  kHuggingFace,
  kTorch,
  kPaddle,
  kMegatron,
  kTorchSave,
  kVerl,
  kDeepSpeed,
};

/// What `--to` takes, in the order of CheckpointFormat: safetensors, hf, dcp, paddle, megatron.
const std::vector<std::string>& checkpoint_format_names();
const std::string& name_of(CheckpointFormat format);

/// The dict keys and list indices that lead to a value in a nested state dict.
using NestedPath = std::vector<std::variant<std::string, std::int64_t>>;

struct BlockScales;

/// A box of a tensor that lies in one file.
struct Chunk {
  Box box;
  std::int32_t file = 0;    // into Checkpoint::files
  std::int64_t offset = 0;  // of the box's first element, in bytes; meaningless if the file has a fault
  Shape strides;            // in elements
  /// For scaled FP8: the scales, and where the box starts in the weight that they were made for.
  std::shared_ptr<const BlockScales> scales;
  Shape origin;
};

struct StoredTensor {
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;
  /// For a type that we move but cannot compute with, such as uint16, its name; `dtype` then has only its width.
  std::string foreign_type;
  /// None is empty. Replicas are listed once, and a flattened range is listed as the boxes that make it up.
  std::vector<Chunk> chunks;
  /// Empty unless the format records it.
  NestedPath path;
  /// Along the first dim; 0 unless the chunks are sorted.
  std::int64_t tallest_chunk = 0;

  std::int64_t bytes() const { return elements(shape) * size_of(dtype); }
};

struct BlockScales {
  StoredTensor values;  // with as many dims as the weight
  Shape block;          // empty if they fit no blocks
};

/// The CRC-32 of a run of bytes.
struct Checksum {
  std::int64_t bytes = 0;
  std::uint32_t crc = 0;
};

/// Something other than a tensor, such as a learning rate: a `torch.save` archive, carried as it is.
struct StoredItem {
  std::string name;
  std::int32_t file = 0;
  Interval extent;
  NestedPath path;
};

struct CheckpointFile {
  std::string name;  // within the folder
  bool present = false;
  std::int64_t bytes = 0;
  /// Why its data cannot be used, or empty.
  std::string fault;
  /// Tensors that it should hold, and whose shapes nothing else records.
  std::vector<std::string> lost_tensors;
  /// Of the tensor data that has one, by where it starts.
  std::map<std::int64_t, Checksum> checksums;
};

/// Where everything in a checkpoint lies, whatever its format. It holds no tensor data.
struct Checkpoint {
  CheckpointFormat format = CheckpointFormat::kSafetensors;
  std::string path;    // as it was opened
  std::string folder;  // that holds the files
  std::vector<CheckpointFile> files;
  std::vector<StoredTensor> tensors;  // by name
  std::vector<StoredItem> items;      // by name
  /// The `__metadata__` of safetensors files, or an optimiser's settings.
  std::map<std::string, std::string> notes;
  /// The names of Python values that are in the files, and in no tensor, item or note.
  std::vector<std::string> unread;

  /// Null if there is none.
  const StoredTensor* find(std::string_view name) const;
  /// Throws InputError if there is none, suggesting the nearest.
  const StoredTensor& tensor(std::string_view name) const;
  std::string path_of(std::int32_t file) const { return folder + "/" + files[file].name; }
};

class Folder;

/// Indexes a file, or a folder in any of the formats, without reading tensor data. Throws InputError if
/// it is malformed or a file is missing or cut short.
Checkpoint open_checkpoint(const std::string& path);
/// The same, but trouble with a data file is left in its `fault`.
Checkpoint survey_checkpoint(Folder& folder);

}  // namespace meshwright
