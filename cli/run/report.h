#pragma once

#include <string>

#include "cli/run/measure.h"

namespace meshwright::cli {

/// What `run` prints for people.
std::string run_report(const Planned& planned, const Measured& run);

}  // namespace meshwright::cli
