#pragma once

#include <cstdint>
#include <vector>

#include "model/base/record.h"
#include "model/job/job.h"

namespace meshwright {

/// A raw transfer on the cluster's links.
struct Flow {
  Rank src = 0;
  Rank dst = 0;
  std::int64_t bytes = 0;
  double start_s = 0;
};

struct FlowsDescription {
  std::int64_t flows = 0;
  std::int64_t total_bytes = 0;

  static void fields(auto& self, auto&& f) {
    f("flows", self.flows);
    f("total_bytes", self.total_bytes);
  }
};

std::vector<Flow> read_flows(const Field& job);
/// Each flow is a send and a receive on streams of their own. Both are labelled with the name whose id is the flow's
/// place in the list.
Plan plan_of_flows(const std::vector<Flow>& flows);
Plan plan_flows(const Field& job, const PlanContext& context);

}  // namespace meshwright
