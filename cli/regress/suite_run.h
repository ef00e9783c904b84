#pragma once

#include "cli/command.h"
#include "exec/runtime/session.h"
#include "sim/regress/reports.h"

namespace meshwright::cli {

/// Plans every job and finds its baseline, and only then runs them, storing each verdict as it comes.
SuiteResult run_suite(const Suite& suite, Session& session, const Arguments& arguments);

}  // namespace meshwright::cli
