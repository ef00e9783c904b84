#pragma once

#include "model/plan/plan.h"
#include "sim/timeline/timeline.h"

namespace meshwright {

/// A simulated or executed step as a timeline. Throws InputError if the trace is not of that plan.
Timeline timeline_of(const Plan& plan, const Trace& trace);

}  // namespace meshwright
