#pragma once

#include <cstdint>

#include "model/plan/op.h"

namespace meshwright::nn {

inline constexpr StreamId kComputeStream = 0;
inline constexpr StreamId kLayerStream = 1;     // a layer's own communication, where it overlaps the layer's kernels
inline constexpr StreamId kDispatchStream = 2;  // experts' all-to-alls, beside another microbatch's kernels
inline constexpr StreamId kLayerStreams = 3;

/// The ranks along one axis. One rank alone has no group in the plan.
struct ProcessGroup {
  GroupId group = kNone;
  std::int32_t size = 1;

  explicit operator bool() const { return size > 1; }
  bool operator==(const ProcessGroup&) const = default;
};

}  // namespace meshwright::nn
