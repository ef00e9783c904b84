#pragma once

#include "model/job/job.h"

namespace meshwright {

/// Plans a `kind: reshard` job. docs/reshard.md gives its keys and the strategies.
Plan plan_reshard(const Field& job, const PlanContext& context);

}  // namespace meshwright
