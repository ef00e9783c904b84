#pragma once

#include "model/cluster/cluster.h"

/// Where the measured rates of meshwright's own kernels apply. On a GPU they are slower than a framework's.
namespace meshwright {

/// On CPUs, and where the job names meshwright as its framework. Elsewhere cluster_of_job() leaves the rates out.
bool own_kernels_stand_for(const Value& job, const Cluster& cluster);
/// With the rates whatever the job, to predict a run of our own kernels.
Cluster with_own_kernel_rates(Cluster cluster);

}  // namespace meshwright
