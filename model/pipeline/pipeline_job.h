#pragma once

#include "model/job/job.h"

namespace meshwright {

/// `kind: pipeline`: a schedule alone, as kernels of given times and the transfers between them.
Plan plan_pipeline(const Field& job, const PlanContext& context);

}  // namespace meshwright
