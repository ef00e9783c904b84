#pragma once

#include "cli/report/report.h"

namespace meshwright::cli {

std::string flows_plan_report(const Planned& planned);
std::string flows_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
