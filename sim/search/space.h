#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/predict/planning.h"
#include "sim/search/mesh_layouts.h"

namespace meshwright::search {

/// Every valid, distinct layout that the choices leave, with its quick bound.
class LayoutSpace {
 public:
  /// The choices and the cluster must outlive it. If it is cancelled, it holds a part of the layouts.
  LayoutSpace(const Choices& choices, const Cluster& cluster, int threads, CancelToken cancel);

  /// In order of their bounds on time.
  const std::vector<Candidate>& candidates() const { return candidates_; }
  /// Why there are none, if that is so.
  const std::string& obstacle() const { return obstacle_; }
  /// Pinned keys that the framework cannot follow in the layout.
  std::vector<std::string> refused_keys(const Candidate& candidate) const;

  /// The pairs of degrees and microbatch size that were too much to plan, and so have no candidates.
  std::int64_t past_limits() const;
  TrainJob job_of(const Candidate& candidate) const;
  /// At least as tight as the candidate's own. Throws InputError if the layout cannot be planned.
  Bound close_bound_of(const Candidate& candidate) const;
  /// The most that a layout which fits can have as its peak.
  double room_bytes() const;

  const Choices& choices() const { return choices_; }
  const Cluster& cluster() const { return cluster_; }
  const CostModel& cost() const { return cost_; }

 private:
  const Choices& choices_;
  const Cluster& cluster_;
  CancelToken cancel_;
  SimulatedCost cost_;
  Outlines outlines_;
  std::vector<std::unique_ptr<MeshLayouts>> meshes_;
  std::vector<Candidate> candidates_;
  std::string obstacle_;
};

}  // namespace meshwright::search
