#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

class File;

/// Reads parts of tensors from a checkpoint on this machine, which must outlive it. One thread at a time.
class CheckpointReader {
 public:
  explicit CheckpointReader(const Checkpoint& checkpoint);
  ~CheckpointReader();

  /// Fills `to` with the region, row-major, cast to `dtype`. It reads only the bytes needed, and gaps between them
  /// too short to be worth skipping. Throws InputError for a region out of bounds, a hole or a damaged file.
  void read(const StoredTensor& tensor, const Region& region, DType dtype, void* to);
  /// The same for a box that is known to be readable, into an array with the given strides.
  void read(const StoredTensor& tensor, const Box& box, DType dtype, std::byte* to, const Shape& to_strides);
  std::string read(const StoredItem& item);
  /// Copies a box straight into a file, if it is one run of one chunk and the kernel can. False if not.
  bool copy(const StoredTensor& tensor, const Box& box, const File& to, std::int64_t to_offset);

  std::int64_t bytes_read() const { return bytes_read_; }

 private:
  struct Block;

  const File& file(std::int32_t index);
  void read_block(Block block);

  const Checkpoint* checkpoint_;
  std::map<std::int32_t, std::unique_ptr<File>> files_;
  std::vector<std::byte> staging_;
  std::int64_t bytes_read_ = 0;
};

}  // namespace meshwright
