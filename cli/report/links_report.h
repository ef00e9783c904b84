#pragma once

#include <string>

#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"

namespace meshwright::cli {

/// The slowest of a summary's `link_times`.
std::string links_table(const Value& links);

std::string links_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
