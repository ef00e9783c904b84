#pragma once

#include "cli/report/report.h"

namespace meshwright::cli {

std::string train_plan_report(const Planned& planned);
std::string train_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
