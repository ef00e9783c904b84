#include "sim/kinds/load.h"

#include "model/weights/load_job.h"
#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

LoadPrediction predicted(const Plan& plan, const Cluster& /*cluster*/, const Simulation& simulation) {
  const auto bytes = static_cast<double>(plan.description.get<LoadDescription>().total_read_bytes);
  return {simulation.time_s > 0 ? bytes / simulation.time_s : 0};
}

}  // namespace

JobKind load_kind() {
  return {.name = "load",
          .marks = {"checkpoint"},
          .plan = plan_load,
          .description = &read_record<LoadDescription>,
          .predicted = predicted,
          .plan_from = plan_load_from};
}

}  // namespace meshwright
