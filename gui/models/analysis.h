#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/simulate.h"
#include "model/plan/flatten.h"
#include "model/plan/membership.h"

namespace meshwright::gui {

/// An executed op: a rank and a flat index.
struct OpRef {
  Rank rank = 0;
  OpIndex index = 0;

  bool operator==(const OpRef&) const = default;
};

inline double to_seconds(Nanoseconds time) { return static_cast<double>(time) * 1e-9; }

/// A plan joined with a trace of it, simulated or measured. Both must outlive it.
class TracedPlan {
 public:
  TracedPlan(const Plan& traced_plan, const Trace& its_trace);

  bool has(Rank rank) const { return rank >= 0 && rank < plan.ranks() && class_of_[rank] != kNone; }
  bool has(OpRef ref) const { return has(ref.rank) && ref.index >= 0 && ref.index < std::ssize(times(ref.rank).end); }
  int classes() const { return static_cast<int>(trace.classes.size()); }
  int class_of(Rank rank) const { return class_of_[rank]; }
  /// The rank that stands for a class.
  Rank rank_of(int rank_class) const { return trace.classes[rank_class].ranks.front(); }
  const RankTrace& times(Rank rank) const { return trace.classes[class_of_[rank]]; }
  const std::vector<ExecutedOp>& ops(Rank rank) const;
  const ExecutedOp& at(OpRef ref) const { return ops(ref.rank)[ref.index]; }

  std::optional<OpRef> cause(OpRef ref) const;
  /// When the op's last peer had come: from its start until then, it only waited.
  Nanoseconds busy_from(OpRef ref) const;
  /// The name of the group that an op communicates on; null for a local op.
  const std::string* group_name(const Op& op) const;
  /// "rank 8", or "ranks 0-63"
  std::string class_name(int rank_class) const;

  const Plan& plan;
  const Trace& trace;
  const Membership membership;

 private:
  /// Listed when a view first asks, so that the figures need not wait for millions of ops.
  struct ProgramOps {
    std::once_flag once;
    std::vector<ExecutedOp> ops;
  };

  std::vector<int> class_of_;
  mutable std::vector<ProgramOps> ops_;
};

/// A job, planned and simulated. It never changes, so any thread may read it.
struct Analysis {
  /// Throws InputError or Cancelled.
  Analysis(const Value& given_job, CancelToken cancel);

  const Plan& plan() const { return simulated.job.plan; }
  const Cluster& cluster() const { return simulated.job.cluster; }
  /// The nodes that the job takes from each NVLink domain: above 1, a domain is a rack.
  int domain_nodes() const {
    return plan().runtime.segment_nodes > 0 ? plan().runtime.segment_nodes : cluster().nvlink.nodes;
  }
  int domain_of(Rank rank) const { return cluster().node_of(rank) / domain_nodes(); }
  /// The plan's description and the predicted figures, if the job's kind has them in this type.
  template <typename Struct>
  const Struct* described() const {
    return plan().description.get_if<Struct>();
  }
  template <typename Struct>
  const Struct* predicted() const {
    return simulated.prediction.figures.get_if<Struct>();
  }
  const Explanation& explanation() const { return simulated.prediction.simulation.explanation; }
  double time_s() const { return simulated.prediction.simulation.time_s; }

  const Value job;
  /// About keys that are valid, but unlikely to mean what they say.
  std::vector<std::string> warnings;
  /// It has no remedy, which takes longer than an edit should.
  const api::SimResult simulated;
  const TracedPlan traced;
};

/// The job as a request takes it.
api::JobSource source_of(const Value& job);

using SharedAnalysis = std::shared_ptr<const Analysis>;

/// As format_ranges, but evenly spaced ranks read "0, 8, ..., 56".
std::string short_ranks(const std::vector<Rank>& ranks);

}  // namespace meshwright::gui
