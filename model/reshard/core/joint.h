#pragma once

#include <vector>

#include "model/reshard/core/emitter.h"

namespace meshwright::reshard {

/// A slice in a collective's buffer. Each member finds its own view by its rank.
struct Part {
  Slice slice;
  Views from;
  Views to;
};

/// Parts laid end to end. All the segments of a collective are padded to the longest.
using Segment = std::vector<Part>;

std::int64_t length_of(const Segment& segment);

/// A collective, before it is cut to fit scratch.
struct Joint {
  CollectiveKind kind = CollectiveKind::kAllGather;
  std::vector<Rank> ranks;
  DType dtype = DType::kFloat32;
  Reduction reduction = Reduction::kSum;
  std::int32_t root = 0;
  /// One a member for an all-gather or a reduce-scatter; one a sender and receiver for an all-to-all; else one.
  std::vector<Segment> segments;
};

/// Appends the collectives, none of which reads what another writes. Small ones on the same ranks are fused. A buffer
/// that already has a collective's form is used as it is.
void emit_joints(std::vector<Joint> joints, Emitter& emitter);

}  // namespace meshwright::reshard
