#include "model/training/footprint.h"

#include <algorithm>

namespace meshwright {

TrainingFootprint training_footprint(const Plan& plan, const Cluster& cluster) {
  const Value& parallel = plan.facts["layout"]["parallel"];
  const auto programs = std::ssize(plan.programs);
  const std::int64_t pipeline_ranks = std::clamp<std::int64_t>(parallel["pp"].integer(), 1, programs);
  const double growth = 1 + plan.facts["fragmentation"].number();
  TrainingFootprint footprint{.overhead_bytes = plan.facts["overhead_bytes"].integer()};
  if (cluster.shared_cores > 0) footprint.overhead_bytes = 0;
  const auto usable = static_cast<double>(cluster.device.memory_bytes - footprint.overhead_bytes);
  const double cacheable = plan.facts.contains("cached_bytes") ? plan.facts["cached_bytes"].number() : 0;
  for (std::int64_t rank = 0; rank < pipeline_ranks; ++rank) {
    // A pipeline rank's first program has the full shares.
    const Program& program = plan.programs[rank * (programs / pipeline_ranks)];
    footprint.live.push_back(peak_memory(program));
    const double needed = std::min(static_cast<double>(footprint.live.back().total()) * growth, 0x1p62);
    // The allocator empties its cache whenever it runs out, so the cache never decides whether a job fits.
    const double cached = std::clamp((usable - needed) / 2, 0.0, cacheable);
    footprint.reserved.push_back(static_cast<std::int64_t>(needed + cached));
    if (parallel.contains("offload"))
      footprint.host_bytes = std::max(footprint.host_bytes, peak_memory(program, Space::kHost).total());
  }
  footprint.fullest = static_cast<std::int32_t>(std::max_element(footprint.reserved.begin(), footprint.reserved.end()) -
                                                footprint.reserved.begin());
  footprint.spare_bytes = cluster.device.memory_bytes - footprint.overhead_bytes - footprint.peak_bytes();
  if (cluster.host.memory_bytes > 0) footprint.spare_host_bytes = cluster.host.memory_bytes - footprint.host_bytes;
  return footprint;
}

}  // namespace meshwright
