#pragma once

#include "model/base/record.h"
#include "model/job/job.h"
#include "model/pipeline/schedule.h"

namespace meshwright {

struct PipelineDescription {
  std::string schedule;
  std::int64_t microbatches = 0;
  std::vector<std::int32_t> rank_of_stage;
  /// In microbatches: the most on any rank, and on each.
  double peak_activations = 0;
  std::vector<double> rank_peak_activations;
  struct Times : ActionTimes {
    static void fields(auto& self, auto&& f) {
      f("forward", self.forward);
      f("backward_input", self.backward_input);
      f("backward_weight", self.backward_weight);
      f("transfer", self.transfer);
    }
  } times;

  static void fields(auto& self, auto&& f) {
    f("schedule", self.schedule);
    f("microbatches", self.microbatches);
    f("rank_of_stage", self.rank_of_stage);
    f("peak_activations", self.peak_activations);
    f("rank_peak_activations", self.rank_peak_activations);
    f("times", self.times);
  }
};

/// `kind: pipeline`: a schedule alone, as kernels of given times and the transfers between them.
Plan plan_pipeline(const Field& job, const PlanContext& context);

}  // namespace meshwright
