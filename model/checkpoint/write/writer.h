#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "model/checkpoint/write/draft.h"

namespace meshwright {

class File;

/// Where a chunk's elements come from, a slab at a time.
struct SlabSource {
  /// Fills memory with the box, row-major.
  std::function<void(const Box&, std::byte*)> read;
  /// Optional: puts the box straight into the file at an offset, or returns false.
  std::function<bool(const Box&, const File&, std::int64_t)> copy;
  /// Optional: told the bytes of each slab that has been written.
  std::function<void(std::int64_t)> wrote;
};

/// Writes parts of a draft, which must outlive it, in a fixed amount of memory. Each thread or rank has its own.
class CheckpointWriter {
 public:
  /// `path` is a folder, or with `is_file` the draft's one data file.
  CheckpointWriter(const Draft& draft, std::string path, bool is_file);

  /// Makes a data file at its full size, lacking only its chunks.
  void create(std::int32_t file) const;
  /// A whole chunk with its envelope.
  void write_chunk(const StoredTensor& tensor, const Chunk& chunk, const SlabSource& source);
  /// Any box, given row-major, of a tensor in a format that keeps tensors whole.
  void write_box(const StoredTensor& tensor, const Box& box, const std::byte* data) const;
  void sync(std::int32_t file) const;
  /// Writes and syncs the metadata and companions.
  void write_small_files() const;

  static constexpr std::int64_t kSlabBytes = 2 << 20;

 private:
  std::string path_of(std::int32_t file) const;

  const Draft* draft_;
  std::string path_;
  bool is_file_;
  std::vector<std::byte> slab_;
};

}  // namespace meshwright
