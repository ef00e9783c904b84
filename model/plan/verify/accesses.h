#pragma once

#include "model/plan/verify/flat_plan.h"

namespace meshwright::verification {

/// Checks bounds, races across streams, and reads of memory that nothing wrote. Throws PlanFault.
void check_accesses(const FlatPlan& flat);

}  // namespace meshwright::verification
