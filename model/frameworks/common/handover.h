#pragma once

#include <string>
#include <vector>

#include "model/training/job/train_job.h"

namespace meshwright {
struct Cluster;
}  // namespace meshwright

namespace meshwright::exchange {

/// What a target cannot start, as far as the keys that search chooses decide it.
struct Limits {
  const TrainJob& job;
  /// The schedule's name, and the stages on a pipeline rank.
  std::string schedule;
  std::int64_t chunks = 1;
  std::vector<LayoutFault> refusals;
  /// It would start, but not do what was predicted. Search avoids these too, and an export has a note for each.
  std::vector<LayoutFault> cautions;

  void refuse_if(bool unable, std::string_view key, std::string_view cause);
  void avoid_if(bool unlike, std::string_view key, std::string_view cause);
  /// Whether there are ranks to shard the state over.
  bool has_replicas() const { return job.parallel.dp > 1 || job.parallel.cp > 1; }
  /// Innermost first. Axes of one rank may lie anywhere.
  bool has_order(const std::vector<Axis>& order) const;
  bool recomputes() const { return job.recompute.kind != Recompute::Kind::kNone && job.recompute.layers != 0; }
};

/// A planned layout on its way to a framework.
struct Handover : Limits {
  const Cluster& cluster;
  /// The job's keys as the user gave them.
  const Value& given;
  /// The layers of each stage.
  std::vector<std::vector<const Layer*>> stages;
  std::vector<std::string> notes;

  /// Of each stage.
  std::vector<std::int64_t> blocks() const;
  /// Those of data.steps or of the budget. Else a usual number, with a note that names the target's `setting`.
  std::int64_t steps(std::string_view setting);
  /// The job's limit on the gradient's norm, or 0 for none. Where the job is silent it is 1, with a note.
  double clip();
  /// Says what the prediction took the routing to be.
  void note_routing();
};

inline const std::vector<Axis> kUsualOrder = {Axis::kTensor, Axis::kContext, Axis::kData, Axis::kPipeline};

}  // namespace meshwright::exchange
