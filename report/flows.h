#pragma once

#include "report/job.h"

namespace meshwright::report {

std::string flows_plan_report(const Planned& planned);
std::string flows_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::report
