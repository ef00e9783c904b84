#pragma once

#include "api/regress.h"

namespace meshwright::api {

/// Plans every job and finds its baseline, and only then runs them, storing each verdict as it comes.
SuiteResult run_suite(const Suite& suite, Session& session, const RegressRequest& request, const Context& context);

}  // namespace meshwright::api
