#pragma once

#include <functional>

#include "model/cluster/cost_model.h"
#include "model/plan/plan.h"

/// The moves of identical layers, stated once. Each rank of these plans has a program of its own.
namespace meshwright {

/// Makes a routine of the ops that `emit` appends to the step, which name only scratch and the first members of
/// series, and calls it for each of these members instead.
void repeat_for_members(Plan& plan, Interval members, const std::function<void()>& emit);

/// The step's time, with each routine simulated once however often it is called. The plan ends as it began.
double seconds_by_routine(Plan& plan, const CostModel& cost);

}  // namespace meshwright
