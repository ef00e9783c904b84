#pragma once

#include "sim/compare/comparison.h"

namespace meshwright {

/// Fills in the cause and the suspects from the comparison's figures. `second` names the hosts.
/// `busiest` has each kind of op on the rank that spends longest in it.
void diagnose(Comparison& comparison, const std::vector<Difference>& busiest, const Trace& second);

/// Whether the totals differ by no more than noise.
bool totals_agree(const Comparison& comparison);

}  // namespace meshwright
