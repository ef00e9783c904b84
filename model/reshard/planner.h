#pragma once

#include "model/job/job.h"
#include "model/reshard/reshard_job.h"

namespace meshwright {

Plan plan_moves(ReshardJob job, const PlanContext& context);

}  // namespace meshwright
