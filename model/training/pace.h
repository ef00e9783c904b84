#pragma once

#include "model/nn/pace.h"
#include "model/training/job/train_job.h"

namespace meshwright {
struct Cluster;
}  // namespace meshwright

namespace meshwright::training {

using nn::Pace;

Pace pace_of(const TrainJob& job, const Cluster& cluster);

}  // namespace meshwright::training
