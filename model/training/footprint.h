#pragma once

#include <cstdint>
#include <vector>

#include "model/cluster/cluster.h"
#include "model/plan/memory.h"

namespace meshwright {

/// What a training plan needs of each device, read off its buffers. It takes no simulation.
struct TrainingFootprint {
  /// These two have an entry for each pipeline rank: what is live at its peak, and what an allocator would reserve.
  std::vector<MemoryUse> live;
  std::vector<std::int64_t> reserved;
  std::int32_t fullest = 0;
  /// Outside the allocator: the CUDA context, libraries and communicators.
  std::int64_t overhead_bytes = 0;
  /// What the fullest device has left; negative if it does not fit.
  std::int64_t spare_bytes = 0;
  /// The most that a rank offloads, and what its share of the host's memory has left.
  std::int64_t host_bytes = 0;
  std::int64_t spare_host_bytes = 0;

  std::int64_t peak_bytes() const { return reserved[fullest]; }
  bool fits() const { return spare_bytes >= 0 && spare_host_bytes >= 0; }
};

TrainingFootprint training_footprint(const Plan& plan, const Cluster& cluster);

}  // namespace meshwright
