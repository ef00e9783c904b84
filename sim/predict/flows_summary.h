#pragma once

#include "sim/predict/prediction.h"

namespace meshwright {

/// Adds `finish_s`, one a flow in the job's order.
void summarize_flows(const Plan& plan, const Cluster& cluster, Prediction& prediction);

}  // namespace meshwright
