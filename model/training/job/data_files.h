#pragma once

#include "model/plan/plan.h"
#include "model/training/job/train_job.h"

namespace meshwright {

/// Refuses, by name, a tensor that the plan would read and that is missing or misshapen, and a token outside the
/// vocabulary. It reads the files' indexes, and the tokens. `field` is the job as given.
void check_data_files(const Field& field, const TrainJob& job, const Plan& plan);

}  // namespace meshwright
