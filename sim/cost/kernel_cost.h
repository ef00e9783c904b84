#pragma once

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"

namespace meshwright {

/// A roofline with efficiency by shape, or Work::seconds where that is given.
double kernel_seconds(const Cluster& cluster, const Work& work, Space space = Space::kDevice);
/// A copy that stays within one memory space.
double copy_seconds(const Cluster& cluster, const Copy& copy, Space space = Space::kDevice);

}  // namespace meshwright
