#pragma once

#include <string>

#include "api/job.h"

/// What each kind of job says to people, below the lines that all kinds share. One file a kind.
namespace meshwright::report {

/// The first line of what `plan`, `sim` and `run` print.
std::string headline(const api::PlannedJob& job);
/// That line, and the predicted time.
std::string sim_headline(const api::PlannedJob& job, const Prediction& prediction);
std::string plan_report(const Planned& planned);
std::string sim_report(const Planned& planned, const Prediction& prediction, bool explains);

}  // namespace meshwright::report
