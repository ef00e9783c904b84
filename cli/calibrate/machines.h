#pragma once

#include "cli/command.h"
#include "exec/runtime/session.h"
#include "sim/calibrate/survey.h"

namespace meshwright::cli {

/// Measures the ranks of the launcher, or else of this machine.
Survey survey_launched_machines(Session& session, const Arguments& arguments, const Value& given);

/// The measured keys of a cluster, for people.
std::string survey_table(const Value& description);

}  // namespace meshwright::cli
