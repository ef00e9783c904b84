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
/// Says so of one of those keys, with the values that it can follow where the profile lists them.
std::string unsupported_note(const TrainJob& job, const std::string& key);

}  // namespace meshwright
