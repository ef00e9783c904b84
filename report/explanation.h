#pragma once

#include <string>

#include "sim/engine/simulate.h"

namespace meshwright::report {

std::string bottleneck_line(const Simulation& simulation);
/// The critical path, the longest communication and the busiest links.
std::string explanation_report(const Simulation& simulation);

}  // namespace meshwright::report
