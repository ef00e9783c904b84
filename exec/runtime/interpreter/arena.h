#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/plan/plan.h"

namespace meshwright {

/// Where a program's buffers lie in one block of memory for each space: the persistent ones first, and the others
/// sharing the rest as their lifetimes allow. Nothing is allocated or freed while a section runs.
struct Arena {
  std::array<std::int64_t, 2> bytes{};  // by Space
  /// By section, then buffer.
  std::array<std::vector<std::int64_t>, 3> offsets;
};

/// Lays out a flattened program. Where a buffer takes over memory that another stream may still be using, the op
/// gains a wait for that use.
Arena lay_out(Program& flat);

}  // namespace meshwright
