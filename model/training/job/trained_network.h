#pragma once

#include "model/training/job/train_job.h"

namespace meshwright {

/// Reads `model`, or the config beside `data.weights`, and `mtp`, into the job's network and mtp.
void read_trained_network(const Field& field, TrainJob& job);

}  // namespace meshwright
