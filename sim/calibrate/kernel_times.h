#pragma once

#include <vector>

#include "model/cluster/cluster.h"
#include "model/cluster/kernel_rates.h"
#include "model/plan/plan.h"
#include "model/plan/trace.h"

namespace meshwright {

/// Each distinct kernel of a real step with its mean time, the median of the ranks', as if no rank had to share a core.
std::vector<TimedKernel> timed_kernels(const Plan& plan, const Trace& trace, const Cluster& cluster, Space space);

/// Lays them into a cluster's keys.
void add_timed_kernels(Value& description, const Plan& plan, const Trace& trace, const Cluster& cluster);

}  // namespace meshwright
