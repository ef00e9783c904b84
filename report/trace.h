#pragma once

#include <string>

#include "sim/calibrate/profile_fit.h"
#include "sim/compare/trace_report.h"
#include "sim/compare/walk.h"

namespace meshwright::report {

std::string trace_text(const TraceReport& report, std::int64_t world);
/// The table of a walk, whose columns have these names.
std::string walk_table(const Walk& walk, const std::string& first, const std::string& second);
std::string profile_text(const ProfileFit& fit);

}  // namespace meshwright::report
