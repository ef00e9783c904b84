#pragma once

#include "api/calibrate.h"

namespace meshwright::report {

/// What was fitted, how well, and what to do with it.
std::string calibration_report(const api::CalibrateResult& result);

}  // namespace meshwright::report
