#pragma once

#include "cli/report/report.h"

namespace meshwright::cli {

std::string load_plan_report(const Planned& planned);
std::string load_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
