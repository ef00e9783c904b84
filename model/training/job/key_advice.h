#pragma once

#include <string>
#include <vector>

#include "model/training/job/train_job.h"

namespace meshwright {

/// Fails on a key that belongs in another section, or that frameworks have and we spell otherwise, and names ours.
void refuse_misplaced_keys(const Field& job);

/// A note for each key of the job that is valid and changes nothing in it. `read` is that job, and has so many stages.
std::vector<std::string> idle_key_notes(const Field& job, const TrainJob& read, std::int64_t stages);

}  // namespace meshwright
