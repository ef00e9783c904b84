#pragma once

#include "model/checkpoint/load/job.h"
#include "model/job/job.h"

namespace meshwright {

class Folder;

Plan plan_reads(const LoadJob& load, const PlanContext& context);

/// Adds the slices of stored tensors that the plan's tensors are.
Checkpoint with_slices_of(const Plan& plan, Checkpoint checkpoint);

/// Throws InputError unless the tensors lie in the folder's files just where they lay when the load was planned.
void require_unchanged(const Plan& plan, Folder& folder);

}  // namespace meshwright
