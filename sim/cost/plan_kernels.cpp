#include "sim/cost/plan_kernels.h"

#include <algorithm>

#include "model/cluster/kernel_rates.h"
#include "model/plan/kernel_space.h"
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

std::set<StreamId> streams_on_busy_cores(const Cluster& cluster, const Plan& plan, const Program& program) {
  if (cluster.shared_cores == 0 || plan.ranks() > cluster.devices_per_node) return {};
  std::set<StreamId> collecting, sending;
  bool computes = false;
  const auto note = [&](const std::vector<Op>& ops) {
    for (const Op& op : ops) {
      if (std::holds_alternative<Collective>(op.action)) collecting.insert(op.stream);
      if (std::holds_alternative<Exchange>(op.action)) sending.insert(op.stream);
      if (const auto* kernel = std::get_if<Kernel>(&op.action)) computes = computes || !kernel->work.seconds;
    }
  };
  note(program.ops());
  for (const Routine& routine : program.routines) note(routine.ops);
  // A receive that is posted early waits without using a core.
  std::erase_if(collecting, [&](StreamId stream) { return !computes || sending.contains(stream); });
  return collecting;
}

Plan with_kernels_timed(Plan plan, const Cluster& cluster) {
  for (Program& program : plan.programs) {
    const auto give_times = [&](std::vector<Op>& ops) {
      for (Op& op : ops) {
        auto* kernel = std::get_if<Kernel>(&op.action);
        if (kernel != nullptr)
          kernel->work.seconds = planned_kernel_seconds(cluster, plan, *kernel, kernel_space(program, *kernel));
      }
    };
    give_times(program.ops());
    for (Routine& routine : program.routines) give_times(routine.ops);
  }
  return plan;
}

double planned_kernel_seconds(const Cluster& cluster, const Plan& plan, const Kernel& kernel, Space space) {
  if (kernel.work.seconds) return *kernel.work.seconds;
  const Device& device = space == Space::kDevice ? cluster.device : cluster.host;
  std::optional<double> seconds;
  if (device.kernel_rates)
    seconds = device.kernel_rates->seconds(kernel.name, kernel.work, threads_of_rank(cluster, plan.ranks()));
  return (seconds ? std::max(*seconds * kernel.work.slowdown, device.kernel_s)
                  : kernel_seconds(cluster, kernel.work, space)) *
         plan.runtime.kernel_slowdown;
}

}  // namespace meshwright
