#pragma once

#include "sim/compare/comparison.h"

namespace meshwright {

/// Joins two sweeps of a collective by size, since their totals speak only for the largest. The totals become those
/// of the sizes that both have. The cause that `diagnose` found stays only if it explains a change in the same sizes.
void compare_sizes(const RunRecord& first, const RunRecord& second, Comparison& comparison);

}  // namespace meshwright
