#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/plan/plan.h"

namespace meshwright {

/// Live bytes by BufferKind.
struct MemoryUse {
  std::array<std::int64_t, kBufferKinds> by_kind{};

  std::int64_t& operator[](BufferKind kind) { return by_kind[static_cast<int>(kind)]; }
  std::int64_t operator[](BufferKind kind) const { return by_kind[static_cast<int>(kind)]; }
  std::int64_t total() const {
    std::int64_t sum = 0;
    for (const std::int64_t bytes : by_kind) sum += bytes;
    return sum;
  }
};

/// What is live when most is, over all sections. It expands no routine, so it costs what the plan's text does.
MemoryUse peak_memory(const Program& program, Space space = Space::kDevice);
/// The most scratch that is ever live, in either space.
std::int64_t peak_scratch(const Program& program);

/// One buffer's life in a section, between two flat indices, both included. A local buffer has one for each call.
struct Allocation {
  BufferId buffer = kNone;
  OpIndex first = 0;
  OpIndex last = 0;
};
/// Every transient and local buffer's life in the section.
std::vector<Allocation> allocations(const Program& program, Section section = Section::kStep);

}  // namespace meshwright
