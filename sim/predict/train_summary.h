#pragma once

#include "sim/predict/prediction.h"

namespace meshwright {

/// Adds fits, peak_bytes, stage_peak_bytes, memory, mfu, tokens_per_s, bubble, breakdown, notes, and days and cost for
/// a budget.
void summarize_training(const Plan& plan, const Cluster& cluster, Prediction& prediction);

}  // namespace meshwright
