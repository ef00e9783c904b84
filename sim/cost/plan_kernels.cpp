#include "sim/cost/plan_kernels.h"

#include <algorithm>

#include "model/cluster/kernel_rates.h"
#include "sim/cost/kernel_cost.h"

namespace meshwright {

int threads_of_rank(const Cluster& cluster, Rank ranks) {
  if (cluster.shared_cores == 0) return 0;
  return std::max(1, cluster.shared_cores / std::clamp(ranks, 1, cluster.devices_per_node));
}

double ranks_per_core(const Cluster& cluster, Rank ranks) {
  if (cluster.shared_cores == 0) return 1;
  return std::max(1.0, 1.0 * std::min(ranks, cluster.devices_per_node) / cluster.shared_cores);
}

double planned_kernel_seconds(const Cluster& cluster, const Plan& plan, const Kernel& kernel, Space space) {
  if (kernel.work.seconds) return *kernel.work.seconds;
  const Device& device = space == Space::kDevice ? cluster.device : cluster.host;
  std::optional<double> seconds;
  if (device.kernel_rates)
    seconds = device.kernel_rates->seconds(kernel.name, kernel.work, threads_of_rank(cluster, plan.ranks()));
  return (seconds ? std::max(*seconds, device.kernel_s) : kernel_seconds(cluster, kernel.work, space)) *
         plan.runtime.kernel_slowdown;
}

}  // namespace meshwright
