#pragma once

#include "model/cluster/cluster.h"
#include "model/training/stages.h"

namespace meshwright::training {

/// Fills what the plan holds beside its programs: its description, memory profile and steps, and what a save adds.
/// `job` is as the user gave it.
void describe_training(const TrainJob& job, const StepContext& step_context, const Stages& stages,
                       const Cluster& cluster, Plan& plan);

}  // namespace meshwright::training
