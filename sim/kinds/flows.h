#pragma once

#include "model/flows/flows_job.h"

namespace meshwright {

struct FlowsPrediction {
  std::vector<double> finish_s;  // in the job's order

  static void fields(auto& self, auto&& f) { f("finish_s", self.finish_s); }
};

}  // namespace meshwright
