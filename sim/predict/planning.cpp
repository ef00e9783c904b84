#include "sim/predict/planning.h"

#include <chrono>

#include "model/job/job.h"
#include "sim/cost/kernel_cost.h"
#include "sim/engine/simulate.h"

namespace meshwright {

double SimulatedCost::step_seconds(const Plan& plan) const { return simulate_seconds(plan, *cluster_, cancel_); }

double SimulatedCost::kernel_seconds(const Work& work, Space space) const {
  return meshwright::kernel_seconds(*cluster_, work, space);
}

Cluster cluster_of_job(const Value& job, bool for_execution) {
  return read_job_cluster(Field(job), for_execution ? "local" : "dgx-h100");
}

Planned plan_on_cluster(const Value& job, bool for_execution, CancelToken cancel) {
  Planned planned{.cluster = cluster_of_job(job, for_execution)};
  const auto began = std::chrono::steady_clock::now();
  planned.plan = plan_job(job, {planned.cluster, SimulatedCost(planned.cluster, cancel), for_execution, cancel});
  planned.plan_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  return planned;
}

}  // namespace meshwright
