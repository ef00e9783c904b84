#pragma once

#include <string>

#include "api/sweep.h"

namespace meshwright::report {

/// The columns of figures that sum a row up, the time first.
std::vector<std::string> main_figures(const api::SweepResult& result);

/// The main columns of the first `most_rows` rows.
std::string sweep_table(const api::SweepResult& result, std::size_t most_rows);

}  // namespace meshwright::report
