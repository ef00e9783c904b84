#pragma once

#include "model/plan/plan.h"

namespace meshwright {

/// The operations of the matmuls that the program executes in a step, recomputation included. Attention's products of
/// scores are left out.
double matmul_flops(const Program& program);

}  // namespace meshwright
