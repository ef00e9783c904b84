#include "sim/predict/planning.h"

#include "model/base/stopwatch.h"
#include "model/base/text.h"
#include "model/job/job.h"
#include "sim/cost/kernel_cost.h"
#include "sim/engine/simulate.h"
#include "sim/kinds/kinds.h"
#include "sim/network/fabric.h"
#include "sim/predict/own_kernels.h"

namespace meshwright {
namespace {

/// Code that never sees the job names a key alone. This adds the place of that key, or of the nearest above it.
[[noreturn]] void throw_located(const FieldError& error, const Value& job) {
  const Value* place = &job;
  for (const std::string_view key : split(error.key, '.')) {
    if ((*place)[key].source() == nullptr) break;
    place = &(*place)[key];
  }
  Field(*place, error.key).fail(error.cause);
}

}  // namespace

double SimulatedCost::step_seconds(const Plan& plan) const { return simulate_seconds(plan, *cluster_, cancel_); }

double SimulatedCost::kernel_seconds(const Work& work, Space space) const {
  return meshwright::kernel_seconds(*cluster_, work, space);
}

Cluster cluster_of_job(const Value& job, bool for_execution) {
  Cluster cluster = read_job_cluster(Field(job), for_execution ? "local" : "dgx-h100");
  if (!own_kernels_stand_for(job, cluster)) cluster.device.kernel_rates = cluster.host.kernel_rates = nullptr;
  return cluster;
}

Planned plan_on_cluster(const Value& job, bool for_execution, CancelToken cancel) {
  Planned planned{.cluster = cluster_of_job(job, for_execution)};
  const Stopwatch stopwatch;
  try {
    planned.plan = plan_job(job, {planned.cluster, SimulatedCost(planned.cluster, cancel), for_execution, cancel});
    const bool bounded = planned.cluster.nodes > 0 || planned.cluster.nic.count == 0;
    if (bounded) const Fabric must_carry_it(planned.cluster, planned.plan.ranks());
  } catch (const FieldError& error) {
    if (std::string_view(error.what()) == error.key + ": " + error.cause) throw_located(error, job);
    throw;
  }
  planned.plan_s = stopwatch.seconds();
  return planned;
}

}  // namespace meshwright
