#pragma once

#include <string>
#include <vector>

#include "sim/store/run_record.h"

namespace meshwright {

/// One row a run, with its documents as JSON text. Text that a spreadsheet would take for a formula starts with `'`.
std::string runs_to_csv(const std::vector<RunRecord>& runs);
/// The same for any rows, each a map. A key that a row lacks is an empty cell.
std::string to_csv(const std::vector<std::string>& columns, const std::vector<Value>& rows);
std::string runs_to_json(const std::vector<RunRecord>& runs);

}  // namespace meshwright
