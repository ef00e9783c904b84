#pragma once

#include "model/job/job.h"
#include "model/training/job/train_job.h"

namespace meshwright {

/// Plans one step. It fills everything but Plan::job. Throws InputError if the layout cannot work.
Plan plan_training(const TrainJob& job, const PlanContext& context);

/// The planner of `kind: train`. It also checks the files that a real run would read.
Plan plan_train_job(const Field& job, const PlanContext& context);

}  // namespace meshwright
