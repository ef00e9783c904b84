#pragma once

#include "model/job/job.h"

namespace meshwright {

class Folder;

/// Plans a `kind: load` job. Throws InputError for whatever would keep a wanted element from arriving.
Plan plan_load(const Field& job, const PlanContext& context);
/// The same for a checkpoint whose files lie on several hosts. It fills Plan::kind and Plan::job too.
Plan plan_load_from(Folder& folder, const Field& job, const PlanContext& context);

}  // namespace meshwright
