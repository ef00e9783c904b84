#pragma once

#include "sim/predict/prediction.h"

namespace meshwright {

void summarize_pipeline(const Plan& plan, const Cluster& cluster, Prediction& prediction);

}  // namespace meshwright
