#pragma once

#include "sim/predict/prediction.h"

namespace meshwright {

/// Adds `bottleneck`, `critical_path`, `communications` and `links`. docs/simulator.md describes them.
void summarize_explanation(Prediction& prediction);

}  // namespace meshwright
