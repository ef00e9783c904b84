#pragma once

#include "sim/compare/comparison.h"

namespace meshwright {

/// Fills in the cause and the suspects from the comparison's figures. `second` names the hosts.
void diagnose(Comparison& comparison, const Trace& second);

}  // namespace meshwright
