#include "sim/kinds/pipeline.h"

#include <algorithm>

#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

PipelinePrediction predicted(const Plan& plan, const Cluster& /*cluster*/, const Simulation& simulation) {
  double busy_s = 0;
  double span_s = 0;
  for (const RankTime& ranks : simulation.classes) {
    busy_s = std::max(busy_s, ranks.busy_s);
    span_s = std::max(span_s, ranks.last_end_s - ranks.first_start_s);
  }
  return {span_s > busy_s ? 1 - busy_s / span_s : 0.0, busy_s, span_s,
          plan.description.get<PipelineDescription>().peak_activations};
}

}  // namespace

JobKind pipeline_kind() {
  return {.name = "pipeline",
          .marks = {"stages", "microbatches", "schedule"},
          .plan = plan_pipeline,
          .description = &read_record<PipelineDescription>,
          .predicted = predicted,
          .timed_by_default = true};
}

}  // namespace meshwright
