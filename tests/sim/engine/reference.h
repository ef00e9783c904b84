#pragma once

#include <vector>

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "sim/engine/sharing/max_min.h"

/// Slow and plain versions of the solver and the simulator, which share no code with them.
namespace meshwright::testing {

struct PlainFlow {
  std::vector<engine::Share> shares;
  double cap = 0;
};

/// Water-filling from nothing.
std::vector<double> plain_max_min(std::vector<double> capacities, const std::vector<PlainFlow>& flows);

/// When each executed op of each rank ends, in seconds. It takes kernels of given times, collectives and exchanges.
std::vector<std::vector<double>> plain_simulation(const Plan& plan, const Cluster& cluster);

}  // namespace meshwright::testing
