#include "sim/kinds/pipeline.h"

#include <algorithm>

#include "model/pipeline/schedule.h"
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

Form form(const Value& /*job*/) {
  return {
      {"schedule", "Schedule", 4, "1f1b", schedule_names()},
      {"chunks", "Chunks", 2, "auto", {"1", "2", "4"}, "Stages on each rank"},
      {"stages", "Ranks", 2, "", usual_degrees()},
      {"microbatches", "Microbatches", 2, "", usual_degrees()},
      {"max_activations", "Most held", 2, "any", usual_degrees(), "Microbatches between forward and input gradient"},
      {"times.forward", "Forward", 3},
      {"times.transfer", "Transfer", 3, "0"},
      {"times.backward_input", "Input gradient", 3},
      {"times.backward_weight", "Weight gradient", 3}};
}

}  // namespace

JobKind pipeline_kind() {
  return {.name = "pipeline",
          .marks = {"stages", "microbatches", "schedule"},
          .plan = plan_pipeline,
          .description = &read_record<PipelineDescription>,
          .predicted = predicted,
          .timed_by_default = true,
          .form = form,
          .usual_sweep = {"schedule=gpipe,1f1b,interleaved,zb-h1,zb-v"},
          .emblem = {"00 1", " 001", " 011", "  01"}};
}

}  // namespace meshwright
