#pragma once

#include <cstdint>
#include <vector>

namespace meshwright {

/// Cuts items into `parts` runs, none empty, so that the costliest is as cheap as can be and the rest are near even.
/// Gives the first item of each run, then the number of items. There must be at least `parts` items.
std::vector<std::int32_t> balance_runs(const std::vector<double>& costs, std::int32_t parts);

}  // namespace meshwright
