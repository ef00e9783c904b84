#pragma once

#include "model/nn/overheads.h"
#include "model/training/job/train_job.h"

namespace meshwright {
struct Cluster;
}  // namespace meshwright

namespace meshwright::training {

using nn::Overheads;

Overheads overheads_of(const TrainJob& job, const Cluster& cluster);

}  // namespace meshwright::training
