#pragma once

#include "model/base/error.h"
#include "model/plan/plan.h"

namespace meshwright {

class PlanFault : public InputError {
 public:
  using InputError::InputError;
};

/// Checks that every index points at something and every size is in range, so that other code can follow them
/// without looking. Throws PlanFault.
void check_structure(const Plan& plan);

}  // namespace meshwright
