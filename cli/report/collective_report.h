#pragma once

#include "cli/report/report.h"

namespace meshwright::cli {

std::string collective_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
