#pragma once

#include <string>

#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"

/// What each kind of job says to people, below the lines that all kinds share. One file a kind.
namespace meshwright::cli {

std::string plan_report(const Planned& planned);
std::string sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::cli
