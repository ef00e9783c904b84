#include "model/training/footprint.h"

#include <algorithm>

#include "model/training/allocator/replay.h"

namespace meshwright {
namespace {

/// What the allocator reserves on each pipeline rank beyond its live peak. The ranks before the last repeat the same
/// tensors and differ in how many they keep, so one replay, of the fullest, stands for them all.
std::vector<std::int64_t> allocator_slack(const Plan& plan, const std::vector<MemoryUse>& live, std::int64_t capacity) {
  const auto slack_of = [&](std::size_t rank) -> std::int64_t {
    // Far past the device's memory, the allocator's share no longer matters.
    if (plan.memory.allocator == Allocator::kExact || live[rank].total() / 2 >= capacity) return 0;
    const std::int64_t reserved = replay_allocations(plan.programs[rank * plan.memory.programs_per_stage],
                                                     plan.memory.allocator == Allocator::kExpandable, capacity);
    return std::max<std::int64_t>(0, reserved - live[rank].total());
  };
  std::vector<std::int64_t> slack(live.size() - 1);
  const auto fullest = std::ranges::max_element(live.begin(), live.end() - 1, {}, &MemoryUse::total);
  if (!slack.empty()) std::ranges::fill(slack, slack_of(fullest - live.begin()));
  slack.push_back(slack_of(live.size() - 1));
  return slack;
}

}  // namespace

TrainingFootprint training_footprint(const Plan& plan, const Cluster& cluster) {
  const double growth = 1 + plan.memory.fragmentation;
  TrainingFootprint footprint{.overhead_bytes = plan.memory.overhead_bytes};
  if (cluster.shared_cores > 0) footprint.overhead_bytes = 0;
  const auto usable = static_cast<double>(cluster.device.memory_bytes - footprint.overhead_bytes);
  for (std::size_t index = 0; index < plan.programs.size(); index += plan.memory.programs_per_stage) {
    const Program& program = plan.programs[index];
    footprint.live.push_back(peak_memory(program));
    if (std::ranges::count(program.buffers, Space::kHost, &Buffer::space) > 0)
      footprint.host_bytes = std::max(footprint.host_bytes, peak_memory(program, Space::kHost).total());
  }
  const std::vector<std::int64_t> slack =
      allocator_slack(plan, footprint.live, static_cast<std::int64_t>(usable / growth));
  for (std::size_t rank = 0; rank < slack.size(); ++rank) {
    const double needed = std::min(static_cast<double>(footprint.live[rank].total() + slack[rank]) * growth, 0x1p62);
    // The allocator empties its cache whenever it runs out, so the cache never decides whether a job fits.
    const double cached = std::clamp((usable - needed) / 2, 0.0, plan.memory.cached_bytes);
    footprint.reserved.push_back(static_cast<std::int64_t>(needed + cached));
  }
  footprint.fullest = static_cast<std::int32_t>(std::max_element(footprint.reserved.begin(), footprint.reserved.end()) -
                                                footprint.reserved.begin());
  footprint.spare_bytes = cluster.device.memory_bytes - footprint.overhead_bytes - footprint.peak_bytes();
  if (cluster.host.memory_bytes > 0) footprint.spare_host_bytes = cluster.host.memory_bytes - footprint.host_bytes;
  return footprint;
}

}  // namespace meshwright
