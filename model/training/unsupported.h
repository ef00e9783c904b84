#pragma once

#include <string>
#include <vector>

#include "model/plan/plan.h"
#include "model/training/job/train_job.h"

namespace meshwright {

/// The job's keys that its framework cannot follow. `plan` is the job's.
std::vector<std::string> unsupported_keys(const TrainJob& job, const Plan& plan);

}  // namespace meshwright
