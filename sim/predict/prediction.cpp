#include "sim/predict/prediction.h"

#include "model/base/stopwatch.h"
#include "sim/kinds/kinds.h"

namespace meshwright {

Prediction predict(const Plan& plan, const Cluster& cluster, const SimOptions& options) {
  const Stopwatch stopwatch;
  Prediction prediction{simulate(plan, cluster, options)};
  prediction.figures = kind_named(plan.kind).predicted.call(plan, cluster, prediction.simulation);
  if (!cluster.calibrated) prediction.calibrated = false;
  if (options.trace) prediction.explanation = summarize_explanation(prediction.simulation);
  prediction.wall_s = stopwatch.seconds();
  return prediction;
}

}  // namespace meshwright
