#pragma once

#include "sim/compare/comparison.h"

namespace meshwright {

/// A profiler trace or a training log.
bool is_imported_training(const RunRecord& run);

/// Fills in the walk and the cause of a comparison that has its totals.
void compare_imported(const LoadedRun& first, const LoadedRun& second, Comparison& comparison);

}  // namespace meshwright
