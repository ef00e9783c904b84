#pragma once

#include <string>

#include "model/training/footprint.h"
#include "sim/search/search.h"
#include "sim/search/space.h"

namespace meshwright::search {

FoundLayout describe(const LayoutSpace& space, const Candidate& candidate, const Plan& plan,
                     const TrainingFootprint& footprint, double time_s);

/// What the two layouts differ in, and which parts of the step make the difference in time.
std::string explain_lead(const LayoutSpace& space, const Candidate& winner, const Candidate& runner_up,
                         CancelToken cancel);

}  // namespace meshwright::search
