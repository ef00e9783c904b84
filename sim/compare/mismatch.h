#pragma once

#include <string>

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "sim/timeline/timeline.h"

namespace meshwright {

/// Why a profiler trace cannot be of this plan on this cluster; empty if it may be. `predicted` is the plan's timeline.
std::string find_mismatch(const Timeline& traced, const Plan& plan, const Cluster& cluster, const Timeline& predicted);

}  // namespace meshwright
