#pragma once

#include <string>

#include "sim/predict/planning.h"

namespace meshwright::report {

/// Which rank holds what before and after, and what the move takes.
std::string reshard_plan_report(const Planned& planned);
/// What the move takes, alone.
std::string reshard_summary(const Plan& plan);

}  // namespace meshwright::report
