#pragma once

#include <vector>

#include "exec/runtime/session.h"

namespace meshwright {

/// `totals` has, for each rank, the rows of each kernel whose size was known only at run time, in the plan's order.
std::optional<RowLoad> row_load(const Plan& plan, const std::vector<std::vector<std::int64_t>>& totals);

}  // namespace meshwright
