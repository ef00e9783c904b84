#pragma once

#include "model/plan/op.h"

namespace meshwright {

/// How much of its buffer a ring passes through each link: nccl-tests' ratio of busbw to algbw.
constexpr double bus_factor(CollectiveKind kind, int ranks) {
  if (kind == CollectiveKind::kBroadcast || kind == CollectiveKind::kReduce) return 1;
  return (kind == CollectiveKind::kAllReduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

}  // namespace meshwright
