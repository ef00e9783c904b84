#pragma once

#include <cstddef>
#include <string_view>

/// Device and pinned memory. A block starts out as garbage, and ends just before a page that faults. Where the CPU has
/// protection keys, device memory also faults when the host touches it.
namespace stand_in {

enum class Place { kPageable, kPinned, kDevice };

/// Null if the current device is full.
void* allocate(Place place, std::size_t bytes);
void release(Place place, void* memory);
std::size_t total_bytes();
std::size_t free_bytes();

/// It is a violation if the range leaves its block, or is another device's.
Place place_of(const void* start, std::size_t bytes);
void require_reachable(const void* start, std::size_t bytes, std::size_t alignment, std::string_view what);

/// For the calling thread.
void allow_device_memory(bool allowed);

}  // namespace stand_in
