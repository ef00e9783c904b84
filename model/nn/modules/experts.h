#pragma once

#include "model/nn/modules/dispatch.h"

namespace meshwright::nn {

/// Each of the rank's experts, on its own rows of `x`.
Matrix run_experts(Builder& b, const Moe& moe, const Dispatch& dispatch, const Matrix& x);

}  // namespace meshwright::nn
