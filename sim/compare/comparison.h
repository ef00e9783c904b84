#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/base/value.h"
#include "model/plan/plan.h"
#include "model/plan/trace_times.h"
#include "sim/compare/walk.h"
#include "sim/store/run_record.h"

namespace meshwright {

class Store;

struct LoadedRun {
  RunRecord record;
  std::optional<Plan> plan;
  Trace trace;
  Timeline imported;  // no ranks unless it is a profiler trace
};
LoadedRun load_run(const Store& store, RunId id);

struct Difference {
  std::string name;
  TimeSpent first;
  TimeSpent second;
  /// Where one rank stands for the row; for a single op, its flat index too.
  Rank rank = kNone;
  OpIndex op = kNone;
  /// For a rank or link, how many times longer it took. A link's is that of its least slowed large transfer, since a
  /// sound link also carries transfers that their other end slows.
  double slowdown = 0;

  double change_s() const { return second.own_s - first.own_s; }
};

/// How a second run differs from a first. Each list has the largest change first.
struct Comparison {
  double first_s = 0;
  double second_s = 0;
  double spread_s = 0;
  /// Runs of different plans have no ranks, links or ops.
  bool op_by_op = false;
  std::vector<Difference> sizes;   // that two sweeps share; the largest ratio first
  std::vector<Difference> kinds;   // the mean over the ranks
  std::vector<Difference> labels;  // the same, by stage and phase
  std::vector<Difference> ranks;   // their kernels and copies; `waited_s` is how long they stood still for peers
  std::vector<Difference> links;   // the transfers that load each link most
  std::vector<Difference> ops;     // those that differ most

  /// Where one of the runs is a profiler trace, this stands for those lists.
  std::optional<Walk> walk;

  /// Set where one rank or link stands out as slower.
  std::optional<Rank> slow_rank;
  std::string slow_host;
  std::string slow_link;
  /// Of a real run with experts: the rank whose experts got the most tokens, and the value for moe.imbalance.
  std::optional<Rank> fullest_rank;
  std::optional<double> imbalance;
  std::string cause;  // the likeliest, in a sentence
};

/// Throws InputError if one is a profiler trace that cannot be of the other's plan.
Comparison compare_runs(const LoadedRun& first, const LoadedRun& second);
Value to_value(const Comparison& comparison);

/// The interquartile range of a measured run's step times; 0 for any other run.
double spread_of(const RunRecord& run);

}  // namespace meshwright
