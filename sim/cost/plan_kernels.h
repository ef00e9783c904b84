#pragma once

#include <set>

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"

namespace meshwright {

/// The threads that each of so many ranks gets of the cores that they share; 0 if they share none.
int threads_of_rank(const Cluster& cluster, Rank ranks);

/// How many of them take turns on a core; at least 1.
double ranks_per_core(const Cluster& cluster, Rank ranks);

/// The streams of a program that cannot overlap its kernels, because their collectives need the same cores.
std::set<StreamId> streams_on_busy_cores(const Cluster& cluster, const Plan& plan, const Program& program);

/// The plan as --compute timed runs it: every kernel's time is given.
Plan with_kernels_timed(Plan plan, const Cluster& cluster);

/// A kernel's time in a plan: as given, else at the device's measured rates, else by kernel_seconds.
double planned_kernel_seconds(const Cluster& cluster, const Plan& plan, const Kernel& kernel, Space space);

}  // namespace meshwright
