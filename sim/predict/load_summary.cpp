#include "sim/predict/load_summary.h"

namespace meshwright {

void summarize_load(const Plan& plan, const Cluster& /*cluster*/, Prediction& prediction) {
  const double seconds = prediction.simulation.time_s;
  prediction.summary.set("read_bytes_per_s", seconds > 0 ? plan.facts["total_read_bytes"].number() / seconds : 0);
}

}  // namespace meshwright
