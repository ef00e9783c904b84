#pragma once

#include "model/plan/plan.h"
#include "model/training/job/train_job.h"

namespace meshwright {

inline constexpr std::string_view kTokensName = "input_ids";
/// Counts skipped steps too, which optimizer.step does not.
inline constexpr std::string_view kBatchesName = "optimizer.batches";

/// How many batches the run that saved this folder had taken.
std::int64_t saved_batches(const Field& folder);

/// Refuses, by name, a tensor that the plan would read and that is missing or misshapen, and a token outside the
/// vocabulary. It reads the files' indexes, and the tokens. `field` is the job as given.
/// Notes in the fact `steps_of_tokens` how many steps the tokens last, and in `unused` the weights that are not read.
void check_data_files(const Field& field, const TrainJob& job, Plan& plan);

}  // namespace meshwright
