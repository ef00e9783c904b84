#pragma once

#include <string>

#include "model/base/rounding.h"
#include "model/nn/context.h"
#include "model/training/job/train_job.h"
#include "model/training/overheads.h"
#include "model/training/process_groups.h"

namespace meshwright::training {

class Behaviour;

/// What every part of the planner works from.
struct StepContext {
  /// The job, less those behaviour of its framework that real arithmetic would have to do without.
  TrainJob job;
  /// Why the plan has no real arithmetic, or empty.
  std::string timed_only;
  ProcessGroups process_groups;
  Overheads overheads;
  const Behaviour* behaviour = nullptr;

  const Network& network() const { return *job.network; }
  const Framework& framework() const { return job.framework; }
  bool is_real() const { return timed_only.empty(); }
  DType gradient_dtype() const { return job.framework.fp32_gradients ? DType::kFloat32 : job.dtype(); }
  bool overlaps_dispatch() const { return job.moe.overlap && process_groups.expert; }
  bool sequence_parallel() const { return job.parallel.sequence_parallel && process_groups.tensor; }
  /// The last tensor-parallel rank has a smaller share of something, and so a program of its own.
  bool has_short_rank() const;
  /// What the modules see of it.
  nn::Context layer_context() const;
};

StepContext make_step_context(const TrainJob& job, const Cluster& cluster, Plan& plan);
/// For a job with the same degrees as that of `like`, whose process groups it takes. That one must shard its state.
StepContext make_step_context(const TrainJob& job, const Cluster& cluster, const StepContext& like);

}  // namespace meshwright::training
