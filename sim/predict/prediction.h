#pragma once

#include "model/base/value.h"
#include "sim/engine/simulate.h"

namespace meshwright {

struct Prediction {
  Simulation simulation;
  /// The JSON keys of `sim`: time_s, wall_s, and those of the job's kind.
  Value summary;
};

Prediction predict(const Plan& plan, const Cluster& cluster, const SimOptions& options = {});

}  // namespace meshwright
