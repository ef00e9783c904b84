#pragma once

#include "report/job.h"

namespace meshwright::report {

std::string pipeline_plan_report(const Planned& planned);
std::string pipeline_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::report
