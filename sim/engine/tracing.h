#pragma once

#include <vector>

#include "model/plan/trace.h"
#include "sim/engine/steady_state.h"

namespace meshwright::engine {

/// Where a task stands in the trace.
struct Place {
  std::int32_t rank_class = kNone;
  OpIndex op = kNone;  // its flat index; kNone for a joint
};
std::vector<Place> places_of(const Tasks& tasks);

/// One class a rank class, without their ranks.
Trace trace_of(const System& system, const Tasks& tasks, const Record& record, const std::vector<Place>& places,
               const SteadyState& steady);

}  // namespace meshwright::engine
