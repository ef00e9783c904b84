#pragma once

#include "model/job/pipeline_job.h"

namespace meshwright {

struct PipelinePrediction {
  double bubble = 0;
  /// The most that a rank computes, and the longest from a rank's first kernel to its last.
  double busy_s = 0;
  double span_s = 0;
  double peak_activations = 0;

  static void fields(auto& self, auto&& f) {
    f("bubble", self.bubble);
    f("busy_s", self.busy_s);
    f("span_s", self.span_s);
    f("peak_activations", self.peak_activations);
  }
};

}  // namespace meshwright
