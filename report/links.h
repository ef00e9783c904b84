#pragma once

#include <string>

#include "sim/kinds/links.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"

namespace meshwright::report {

/// The first few of the links, which come slowest first.
std::string links_table(const std::vector<LinkTime>& links);

std::string links_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::report
