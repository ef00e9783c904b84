#pragma once

#include "model/nn/builder.h"

namespace meshwright::nn {

/// The cross-entropy of a rank's logits as eager PyTorch computes it, with the tensors that it makes on the way. It
/// keeps float32 log-probabilities, and its backward pass holds three such tensors at once, or four with tensor
/// parallelism.
void add_float32_loss(Builder& b, const Matrix& logits);

}  // namespace meshwright::nn
