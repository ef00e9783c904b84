#pragma once

#include "model/base/error.h"
#include "model/cluster/cluster.h"
#include "model/cluster/cost_model.h"
#include "model/plan/plan.h"

namespace meshwright {

/// The simulator, as planners see it. The cluster must outlive it.
class SimulatedCost final : public CostModel {
 public:
  explicit SimulatedCost(const Cluster& cluster, CancelToken cancel = {}) : cluster_(&cluster), cancel_(cancel) {}

  double step_seconds(const Plan& plan) const override;
  double kernel_seconds(const Work& work, Space space) const override;

 private:
  const Cluster* cluster_;
  CancelToken cancel_;
};

struct Planned {
  Plan plan;
  Cluster cluster;
  double plan_s = 0;
};

/// The job's cluster: by default `local` for execution, and dgx-h100 otherwise.
Cluster cluster_of_job(const Value& job, bool for_execution);
Planned plan_on_cluster(const Value& job, bool for_execution = false, CancelToken cancel = {});

}  // namespace meshwright
