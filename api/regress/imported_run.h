#pragma once

#include "api/regress.h"

namespace meshwright::api {

/// Whether the word is a profiler trace, a training log or a stored run, and no suite.
bool names_imported_run(const RegressRequest& request);

/// Imports the run unless it is stored, and holds it against the baseline.
SuiteResult gate_imported_run(const RegressRequest& request, const Context& context);

}  // namespace meshwright::api
