#pragma once

#include "sim/compare/comparison.h"

namespace meshwright {

/// If the run recorded its experts' tokens, names the rank that had the most, and says how to predict with that.
void note_expert_load(const RunRecord& run, Comparison& comparison);

}  // namespace meshwright
