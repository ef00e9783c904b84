#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

class ChecksumLedger;
class File;

/// Reads parts of tensors from a checkpoint on this machine, which must outlive it. One thread at a time.
class CheckpointReader {
 public:
  /// The ledger, if there is one, is told all that is read.
  explicit CheckpointReader(const Checkpoint& checkpoint, ChecksumLedger* ledger = nullptr);
  ~CheckpointReader();

  /// Fills `to` with the region, row-major, cast to `dtype`. It reads only the bytes needed, and gaps between them
  /// too short to be worth skipping. A cast of scaled FP8 multiplies the scales in.
  /// Throws InputError for a region out of bounds, a hole or a damaged file.
  void read(const StoredTensor& tensor, const Region& region, DType dtype, void* to);
  /// The same for a box that is known to be readable, into an array with the given strides.
  void read(const StoredTensor& tensor, const Box& box, DType dtype, std::byte* to, const Shape& to_strides);
  std::string read(const StoredItem& item);
  /// Copies a box straight into a file, if it is one run of one chunk and the kernel can. False if not.
  bool copy(const StoredTensor& tensor, const Box& box, const File& to, std::int64_t to_offset);

  std::int64_t bytes_read() const { return bytes_read_; }
  /// How many values so far lay beyond the range of the type that they were cast to.
  std::int64_t overflows() const { return overflows_; }

 private:
  struct Block;

  const File& file(std::int32_t index);
  void read_part(const StoredTensor& tensor, const Chunk& chunk, const Box& part, DType dtype, std::byte* to,
                 const Shape& to_strides);
  void read_scaled_part(const StoredTensor& tensor, const Chunk& chunk, const Box& part, DType dtype, std::byte* to,
                        const Shape& to_strides);
  void read_block(Block block);
  void read_bytes(std::int32_t index, std::int64_t offset, std::byte* to, std::int64_t bytes);

  const Checkpoint* checkpoint_;
  ChecksumLedger* ledger_;
  std::map<std::int32_t, std::unique_ptr<File>> files_;
  std::vector<std::byte> staging_;
  std::int64_t bytes_read_ = 0;
  std::int64_t overflows_ = 0;
};

}  // namespace meshwright
