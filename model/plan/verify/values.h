#pragma once

#include "model/plan/verify/flat_plan.h"

namespace meshwright::verification {

/// Does what check_rendezvous does, and follows the data: each output must be the tensor that came in. False, with
/// nothing proved, if the plan does more than move tensors or is past limits::kProvedRuns. Throws PlanFault.
bool prove_values(const FlatPlan& flat);

}  // namespace meshwright::verification
