#pragma once

#include <cstdint>

#include "model/plan/plan.h"

namespace meshwright {

/// The most that PyTorch's allocator would reserve on the device for the program's step, persistent buffers included.
/// It passes `capacity` only if emptying the cache would not help.
///
/// A plan packs the tensors that layers keep into a few buffers. Here each is an allocation of its own, from the first
/// op that touches it to the last.
std::int64_t replay_allocations(const Program& program, bool expandable_segments, std::int64_t capacity);

}  // namespace meshwright
