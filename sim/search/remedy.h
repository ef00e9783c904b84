#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/kinds/train.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"

namespace meshwright {

/// The fastest remedy, where each further change must save a tenth of the time. It keeps the global batch, and the GPUs
/// too if that can be done.
std::optional<Remedy> cheapest_remedy(const Plan& plan, const Cluster& cluster, CancelToken cancel = {});
/// Adds it to the prediction for a training job that does not fit.
void add_remedy(const Plan& plan, const Cluster& cluster, Prediction& prediction, CancelToken cancel = {});

}  // namespace meshwright
