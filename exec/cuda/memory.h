#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "exec/backend.h"
#include "exec/cuda/handles.h"

namespace meshwright::cuda {

/// Device and pinned memory that is all freed at once, because freeing waits for every stream.
class Memory {
 public:
  void* zeroed(MwSpace space, std::int64_t bytes);
  /// Device memory with anything in it.
  void* raw(std::int64_t bytes);
  bool has_pinned(const void* address) const;
  /// Complete on return.
  void copy(void* to, const void* from, std::int64_t bytes) const;

  /// A copy on the device of a small table.
  template <class T>
  const T* keep(std::span<const T> table) {
    void* kept = table_room(static_cast<std::int64_t>(table.size_bytes()));
    copy(kept, table.data(), static_cast<std::int64_t>(table.size_bytes()));
    return static_cast<const T*>(kept);
  }

 private:
  void* table_room(std::int64_t bytes);

  OwnedStream stream_ = new_stream();
  std::vector<Owned<void*, cudaFree>> device_;
  std::vector<Owned<void*, cudaFreeHost>> pinned_;
  std::vector<std::span<const char>> pinned_ranges_;
  std::span<char> slab_;  // what is left of the newest block for tables
};

/// Device memory for work that runs in order, allocated when it is first needed.
class Scratch {
 public:
  explicit Scratch(Memory& memory) : memory_(memory) {}

  void* at_least(std::int64_t bytes);

 private:
  Memory& memory_;
  void* data_ = nullptr;
  std::int64_t bytes_ = 0;
};

}  // namespace meshwright::cuda
