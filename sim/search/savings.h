#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/training/job/train_job.h"

namespace meshwright::search {

/// One way to save memory: it takes the job one rung further, or returns false at the last.
using Saving = std::function<bool(TrainJob&)>;

bool more_sharding(TrainJob& job);
bool more_recomputation(TrainJob& job);
bool more_offload(TrainJob& job);
/// Those three, and all others.
std::vector<Saving> savings();

/// What savings have changed, as on the command line.
std::vector<std::string> differences(const TrainJob& from, const TrainJob& to);

}  // namespace meshwright::search
