#pragma once

#include "api/calibrate.h"

namespace meshwright::api {

/// Whether the sources are training runs, to which a framework's profile is fitted, and not times of collectives or
/// kernels, to which a cluster is. Throws InputError if there are both.
bool names_training_runs(const CalibrateRequest& request);

/// For the head of the file; empty for a good fit.
std::string poor_fit_comment(const std::string& poor);

CalibrateResult calibrate_profile(const CalibrateRequest& request, const Context& context);

}  // namespace meshwright::api
