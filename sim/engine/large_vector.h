#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

namespace meshwright::engine {

/// Reserves, and asks for huge pages: touching hundreds of megabytes a small page at a time is a quarter of a large
/// simulation's time.
template <typename Element>
void reserve_large(std::vector<Element>& elements, std::size_t count) {
  constexpr std::size_t kHugePage = 2 << 20;
  elements.reserve(count);
  if (count * sizeof(Element) < 2 * kHugePage) return;
  char* const start = reinterpret_cast<char*>(elements.data());
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  madvise(start + skipped, (count * sizeof(Element) - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace meshwright::engine
