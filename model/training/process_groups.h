#pragma once

#include <map>
#include <vector>

#include "model/nn/process_group.h"
#include "model/plan/plan.h"
#include "model/training/job/train_job.h"

namespace meshwright::training {

using nn::kComputeStream;
using nn::kLayerStream;
inline constexpr StreamId kGatherStream = nn::kLayerStreams;
inline constexpr StreamId kReduceStream = kGatherStream + 1;
inline constexpr StreamId kIssueStream = kReduceStream + 1;  // stands for the framework's own time on the host
inline constexpr StreamId kReplicaStream =
    kIssueStream + 1;  // hybrid sharding's all-reduces, where they have their own
inline constexpr StreamId kOffloadStream = kReplicaStream + 1;
inline constexpr StreamId kFirstPipelineStream = kOffloadStream + 1;

using nn::ProcessGroup;

/// The ranks that hold the same parameters: `all` is `shards` times `replicas`.
struct DataGroups {
  ProcessGroup all, shards, replicas;
};

struct ProcessGroups {
  ProcessGroup tensor, context, batch, pipeline, expert, expert_tensor;
  DataGroups dense, experts;
  /// See nn::Context::ep_near.
  ProcessGroup expert_near, expert_far;
  std::map<std::int32_t, ProcessGroup> head_sharers;
  /// Each pipeline's ranks in order. Pipeline i has tensor-parallel position i % tp.
  std::vector<std::vector<Rank>> pipelines;
};

/// Lays the ranks out in the job's order of axes, and adds the groups to the plan.
ProcessGroups make_process_groups(const TrainJob& job, std::int64_t domain_ranks, Plan& plan);

/// `stride` times the rank's position in the group.
ShiftId shift_along(const ProcessGroup& process_group, std::int64_t stride, Program& program);

}  // namespace meshwright::training
