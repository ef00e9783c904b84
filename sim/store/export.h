#pragma once

#include <string>
#include <vector>

#include "sim/store/run_record.h"

namespace meshwright {

/// One row a run, with its documents as JSON text. Text that a spreadsheet would take for a formula starts with `'`.
std::string runs_to_csv(const std::vector<RunRecord>& runs);
std::string runs_to_json(const std::vector<RunRecord>& runs);

}  // namespace meshwright
