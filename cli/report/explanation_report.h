#pragma once

#include <string>

#include "sim/engine/simulate.h"

namespace meshwright::cli {

/// The bottleneck, the critical path, the main communications and the busiest links. Empty without a trace.
std::string explanation_report(const Simulation& simulation);

}  // namespace meshwright::cli
