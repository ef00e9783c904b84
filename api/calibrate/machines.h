#pragma once

#include "api/calibrate.h"
#include "sim/calibrate/survey.h"

namespace meshwright::api {

/// Measures the ranks of the launcher, or else of this machine.
Survey survey_launched_machines(Session& session, const CalibrateRequest& request, const Value& given,
                                const Context& context);

}  // namespace meshwright::api
