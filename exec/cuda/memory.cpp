#include "exec/cuda/memory.h"

#include <bit>
#include <cstring>

namespace meshwright::cuda {

void* Memory::raw(std::int64_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<std::int64_t>(bytes, 1)), fmt::format("allocating {} bytes on the GPU", bytes));
  return device_.emplace_back(memory).get();
}

void* Memory::zeroed(MwSpace space, std::int64_t bytes) {
  if (space == MW_DEVICE) {
    void* memory = raw(bytes);
    check(cudaMemsetAsync(memory, 0, bytes, stream_.get()), "clearing memory");
    check(cudaStreamSynchronize(stream_.get()), "clearing memory");
    return memory;
  }
  // With unified addressing, kernels reach mapped memory through the host's own pointer.
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, std::max<std::int64_t>(bytes, 1), cudaHostAllocMapped),
        fmt::format("pinning {} bytes of host memory", bytes));
  pinned_.emplace_back(memory);
  pinned_ranges_.emplace_back(static_cast<const char*>(memory), bytes);
  return std::memset(memory, 0, bytes);
}

bool Memory::has_pinned(const void* address) const {
  return std::any_of(pinned_ranges_.begin(), pinned_ranges_.end(), [&](std::span<const char> range) {
    return address >= range.data() && address < range.data() + range.size();
  });
}

// A plain cudaMemcpy from pageable memory may return before the data is on the device.
void Memory::copy(void* to, const void* from, std::int64_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copying between host and GPU");
  check(cudaStreamSynchronize(stream_.get()), "copying between host and GPU");
}

void* Memory::table_room(std::int64_t bytes) {
  constexpr std::size_t kSlabBytes = 1 << 20;
  const std::size_t padded = (bytes + 15) / 16 * 16;
  if (padded > slab_.size()) {
    const std::size_t size = std::max(padded, kSlabBytes);
    slab_ = {static_cast<char*>(raw(static_cast<std::int64_t>(size))), size};
  }
  void* room = slab_.data();
  slab_ = slab_.subspan(padded);
  return room;
}

// An outgrown block may still be in use, so it stays. Powers of two keep all of those together smaller than the newest.
void* Scratch::at_least(std::int64_t bytes) {
  if (bytes > bytes_) {
    const auto size = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(bytes)));
    data_ = memory_.raw(size);
    bytes_ = size;
  }
  return data_;
}

}  // namespace meshwright::cuda
