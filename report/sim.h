#pragma once

#include <string>

#include "api/simulate.h"

namespace meshwright::report {

/// The prediction and why, or with `vs`, the two side by side.
std::string simulation_report(const api::SimResult& result, bool explains = false);

}  // namespace meshwright::report
