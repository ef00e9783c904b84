#pragma once

#include "cli/report/report.h"

namespace meshwright::cli {

std::string pipeline_plan_report(const Planned& planned);
std::string pipeline_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
