#pragma once

#include "sim/predict/prediction.h"

namespace meshwright {

/// Adds read_bytes_per_s, over all ranks.
void summarize_load(const Plan& plan, const Cluster& cluster, Prediction& prediction);

}  // namespace meshwright
