#pragma once

#include "model/cluster/cluster.h"
#include "model/training/stages.h"

namespace meshwright::training {

/// What `plan` tells users, and what `sim` and `run` need beside the ops. `job` is as the user gave it.
Value training_facts(const TrainJob& job, const Setting& setting, const Stages& stages, const Cluster& cluster);

}  // namespace meshwright::training
