#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/base/error.h"
#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "model/plan/trace.h"
#include "sim/engine/explanation.h"

namespace meshwright {

struct SimOptions {
  /// Off, the result has totals only, and comes sooner.
  bool trace = true;
  bool fold = true;
  /// Off, every period of a step that has settled into a steady state is simulated, with the same result.
  bool skip_periods = true;
  CancelToken cancel;
};

/// Where a class of equivalent ranks spent the step. The parts sum to Simulation::time_s.
struct RankTime {
  struct Part {
    /// "compute", "optimizer", "idle", or for communication that no compute hides, its group's name.
    std::string name;
    double seconds = 0;
  };

  std::vector<Rank> ranks;
  double first_start_s = 0;  // of its first kernel or copy
  double last_end_s = 0;     // of its last
  double busy_s = 0;         // in kernels and copies
  std::vector<Part> parts;
};

struct Simulation {
  double time_s = 0;
  std::vector<RankTime> classes;
  /// These two are empty unless SimOptions::trace is on.
  Trace trace;
  Explanation explanation;
  /// Those of a steady state, which were copied and not simulated.
  std::int32_t skipped_periods = 0;
};

/// Simulates one step of a plan that the verifier would accept. Deterministic, and safe to call from many threads.
Simulation simulate(const Plan& plan, const Cluster& cluster, const SimOptions& options = {});
/// Simulation::time_s alone. It comes much sooner where a step calls the same routines many times.
double simulate_seconds(const Plan& plan, const Cluster& cluster, CancelToken cancel = {});

}  // namespace meshwright
