#pragma once

#include "model/job/job.h"

namespace meshwright {

class Folder;

Plan plan_load(const Field& job, const PlanContext& context);
/// The same for a checkpoint whose files lie on several hosts. It fills Plan::kind and Plan::job too.
Plan plan_load_from(Folder& folder, const Field& job, const PlanContext& context);

/// Throws InputError unless the tensors lie in the folder's files just where they lay when the load was planned.
void require_unchanged(const Plan& plan, Folder& folder);

}  // namespace meshwright
