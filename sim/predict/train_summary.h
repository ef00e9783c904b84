#pragma once

#include "sim/predict/prediction.h"

namespace meshwright {

double model_flops_utilization(const Plan& plan, const Cluster& cluster, double step_s);
/// Adds days, gpu_hours and cost, as far as the job has a budget.
void add_budget(const Plan& plan, double step_s, Value& summary);

/// Adds fits, peak_bytes, stage_peak_bytes, memory, mfu, tokens_per_s, bubble, breakdown, notes, and days and cost for
/// a budget.
void summarize_training(const Plan& plan, const Cluster& cluster, Prediction& prediction);

}  // namespace meshwright
