#include "tests/exec/stand_in/library/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "tests/exec/stand_in/library/gpu.h"

namespace stand_in {
namespace {

struct Block {
  Place place;
  int gpu;
  std::size_t bytes;
  std::span<char> pages;
};

std::mutex mutex;
auto& blocks = *new std::map<const char*, Block>;
auto& used_bytes = *new std::map<int, std::size_t>;
const int protection_key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

void allow_device_memory(bool allowed) {
  if (protection_key >= 0) pkey_set(protection_key, allowed ? 0 : PKEY_DISABLE_ACCESS);
}

std::size_t total_bytes() { return setting("MEMORY", 8LL << 30); }

std::size_t free_bytes() {
  const std::lock_guard lock(mutex);
  return total_bytes() - std::min(total_bytes(), used_bytes[Gpu::current().number()]);
}

void* allocate(Place place, std::size_t bytes) {
  if (bytes > (place == Place::kDevice ? free_bytes() : total_bytes())) return nullptr;
  const std::size_t page = getpagesize();
  const std::size_t usable = round_up(bytes, page);
  void* mapped = mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  char* pages = static_cast<char*>(std::memset(mapped, 0xff, usable));
  mprotect(pages + usable, page, PROT_NONE);
  if (place == Place::kDevice && protection_key >= 0)
    pkey_mprotect(pages, usable, PROT_READ | PROT_WRITE, protection_key);
  char* start = pages + usable - round_up(bytes, 256);
  const std::lock_guard lock(mutex);
  blocks[start] = {place, Gpu::current().number(), bytes, {pages, usable + page}};
  if (place == Place::kDevice) used_bytes[Gpu::current().number()] += bytes;
  return start;
}

void release(Place place, void* memory) {
  const std::lock_guard lock(mutex);
  const auto found = blocks.find(static_cast<const char*>(memory));
  require(found != blocks.end() && found->second.place == place, "the memory was not allocated by the matching call");
  const Block& block = found->second;
  if (place == Place::kDevice) used_bytes[block.gpu] -= block.bytes;
  munmap(block.pages.data(), block.pages.size());
  blocks.erase(found);
}

Place place_of(const void* start, std::size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  const std::lock_guard lock(mutex);
  const auto after = blocks.upper_bound(first);
  if (after == blocks.begin()) return Place::kPageable;
  const auto& [begin, block] = *std::prev(after);
  if (first >= block.pages.data() + block.pages.size()) return Place::kPageable;
  require(first + bytes <= begin + block.bytes, "{} bytes at offset {} leave a block of {}", bytes, first - begin,
          block.bytes);
  require(block.place != Place::kDevice || block.gpu == Gpu::current().number(), "the memory is another device's");
  return block.place;
}

void require_reachable(const void* start, std::size_t bytes, std::size_t alignment, std::string_view what) {
  require(place_of(start, bytes) != Place::kPageable, "{} is not in memory that the GPU can reach", what);
  require(reinterpret_cast<std::uintptr_t>(start) % alignment == 0, "{} is not aligned to its elements", what);
}

}  // namespace stand_in
