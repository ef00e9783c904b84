#include "sim/predict/pipeline_summary.h"

#include <algorithm>

namespace meshwright {

void summarize_pipeline(const Plan& plan, const Cluster& /*cluster*/, Prediction& prediction) {
  double busy_s = 0;
  double span_s = 0;
  for (const RankTime& ranks : prediction.simulation.classes) {
    busy_s = std::max(busy_s, ranks.busy_s);
    span_s = std::max(span_s, ranks.last_end_s - ranks.first_start_s);
  }
  prediction.summary.set("bubble", span_s > busy_s ? 1 - busy_s / span_s : 0.0);
  prediction.summary.set("busy_s", busy_s);
  prediction.summary.set("span_s", span_s);
  prediction.summary.set("peak_activations", plan.facts["peak_activations"]);
}

}  // namespace meshwright
