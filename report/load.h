#pragma once

#include "report/job.h"

namespace meshwright::report {

std::string load_plan_report(const Planned& planned);
std::string load_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::report
