#pragma once

#include <string>

#include "api/run.h"

namespace meshwright::report {

/// What `run` prints for people.
std::string run_report(const api::RunResult& run);

}  // namespace meshwright::report
