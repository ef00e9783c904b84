#pragma once

#include <string>

#include "api/sweep.h"

namespace meshwright::report {

/// The main columns of the first `most_rows` rows.
std::string sweep_table(const api::SweepResult& result, std::size_t most_rows);

}  // namespace meshwright::report
