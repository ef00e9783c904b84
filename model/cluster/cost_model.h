#pragma once

#include "model/plan/plan.h"

namespace meshwright {

/// How planners that choose by cost ask for it. The simulator implements it, for one cluster.
class CostModel {
 public:
  virtual ~CostModel() = default;

  virtual double step_seconds(const Plan& plan) const = 0;
  virtual double kernel_seconds(const Work& work, Space space = Space::kDevice) const = 0;
};

}  // namespace meshwright
