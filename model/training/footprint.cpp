#include "model/training/footprint.h"

#include <algorithm>

#include "model/training/allocator/replay.h"

namespace meshwright {

TrainingFootprint training_footprint(const Plan& plan, const Cluster& cluster) {
  const double growth = 1 + plan.memory.fragmentation;
  TrainingFootprint footprint{.overhead_bytes = plan.memory.overhead_bytes};
  if (cluster.shared_cores > 0) footprint.overhead_bytes = 0;
  const auto usable = static_cast<double>(cluster.device.memory_bytes - footprint.overhead_bytes);
  for (std::size_t index = 0; index < plan.programs.size(); index += plan.memory.programs_per_stage) {
    const Program& program = plan.programs[index];
    footprint.live.push_back(peak_memory(program));
    std::int64_t taken = footprint.live.back().total();
    // Far past the device's memory, the allocator's share no longer matters.
    if (plan.memory.allocator != Allocator::kExact && static_cast<double>(taken) < 4 * usable) {
      taken = std::max(taken, replay_allocations(program, plan.memory.allocator == Allocator::kExpandable,
                                                 static_cast<std::int64_t>(usable / growth)));
    }
    const double needed = std::min(static_cast<double>(taken) * growth, 0x1p62);
    // The allocator empties its cache whenever it runs out, so the cache never decides whether a job fits.
    const double cached = std::clamp((usable - needed) / 2, 0.0, plan.memory.cached_bytes);
    footprint.reserved.push_back(static_cast<std::int64_t>(needed + cached));
    if (std::ranges::count(program.buffers, Space::kHost, &Buffer::space) > 0)
      footprint.host_bytes = std::max(footprint.host_bytes, peak_memory(program, Space::kHost).total());
  }
  footprint.fullest = static_cast<std::int32_t>(std::max_element(footprint.reserved.begin(), footprint.reserved.end()) -
                                                footprint.reserved.begin());
  footprint.spare_bytes = cluster.device.memory_bytes - footprint.overhead_bytes - footprint.peak_bytes();
  if (cluster.host.memory_bytes > 0) footprint.spare_host_bytes = cluster.host.memory_bytes - footprint.host_bytes;
  return footprint;
}

}  // namespace meshwright
