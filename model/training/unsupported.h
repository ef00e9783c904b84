#pragma once

#include <string>
#include <vector>

#include "model/plan/plan.h"
#include "model/training/job/train_job.h"

namespace meshwright {

struct PlannedPipeline {
  std::string schedule;
  std::int32_t chunks = 1;
};
PlannedPipeline pipeline_of(const Plan& plan);

/// The job's keys that its framework cannot follow. `plan` is the job's.
std::vector<std::string> unsupported_keys(const TrainJob& job, const PlannedPipeline& pipeline);

}  // namespace meshwright
