#pragma once

#include "report/job.h"

namespace meshwright::report {

std::string train_plan_report(const Planned& planned);
std::string train_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::report
