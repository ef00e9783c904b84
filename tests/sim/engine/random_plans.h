#pragma once

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "tests/support/property.h"

namespace meshwright::testing {

Op timed_kernel(double seconds, StreamId stream = 0, std::vector<OpIndex> waits = {});

/// A mesh of two stages, each with its own program of nested routines, several streams and every kind of traffic.
Plan random_plan(Random& random);
/// Runs the step's ops several times over. If `drained`, every other repeat waits for all ops of the one before.
void repeat_step(Plan& plan, int times, bool drained);
/// Small nodes and leaves, so that a few ranks reach every kind of link; sometimes with a slow device or link.
Cluster random_cluster(Random& random, Rank ranks);

}  // namespace meshwright::testing
