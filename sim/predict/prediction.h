#pragma once

#include "model/base/record.h"
#include "sim/engine/simulate.h"
#include "sim/predict/explanation_summary.h"

namespace meshwright {

/// Its keys are those of `sim`.
struct Prediction {
  Simulation simulation;
  /// A record of the job's kind, such as TrainingPrediction.
  AnyRecord figures;
  /// Given, and false, only for a cluster that was never calibrated.
  std::optional<bool> calibrated;
  /// Only with SimOptions::trace.
  std::optional<ExplanationSummary> explanation;
  double wall_s = 0;

  static void fields(auto& self, auto&& f) {
    f("time_s", self.simulation.time_s);
    f("", self.figures);
    f("calibrated", self.calibrated);
    f("", self.explanation);
    f("wall_s", self.wall_s);
  }
};

Prediction predict(const Plan& plan, const Cluster& cluster, const SimOptions& options = {});

}  // namespace meshwright
