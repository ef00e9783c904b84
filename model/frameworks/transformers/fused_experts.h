#pragma once

#include <string>
#include <vector>

#include "model/frameworks/model_weights.h"

namespace meshwright {

/// The tensors of a layer that transformers 5 holds in another form than checkpoints do: all experts' gate and up
/// projections as `experts.gate_up_proj`, [experts, 2 x width, hidden], and their `experts.down_proj`.
std::vector<PackedTensor> fused_experts(const ModelWeights& weights, std::size_t layer);

/// What transformers 5 calls a tensor that it holds as checkpoints do.
std::string name_in_transformers(std::string name);

}  // namespace meshwright
