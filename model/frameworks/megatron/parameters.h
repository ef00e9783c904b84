#pragma once

#include <string>
#include <vector>

#include "model/frameworks/model_weights.h"

/// What Megatron Core's GPTModel calls a network's parameters, from release 0.15 to 0.19.
namespace meshwright {

struct MegatronParameter {
  /// Below the layer's prefix, with Transformer Engine's layers, which fold a norm into the linear layer after it.
  std::string name;
  /// With Megatron's own layers, and what those call it in a checkpoint.
  std::string local_name, local_key;
  /// One below another.
  std::vector<const Parameter*> parts;
  /// If not 0, the parts are queries, keys and values, and take turns by so many key-value heads.
  std::int64_t groups = 0;
  /// Megatron has no such parameter, or has it in another order. It then stays as a Hugging Face checkpoint has it.
  bool foreign = false;
};

std::vector<MegatronParameter> megatron_parameters(const Layer& layer);

/// The rows of queries, keys and values that take turns, in order.
std::vector<WeightBlock> rows_by_group(const ModelWeights& weights, std::size_t layer, const MegatronParameter& fused);

/// Reads Megatron's --transformer-impl: whether the layers are its own, and not Transformer Engine's.
bool reads_local_layers(const Field& transformer_impl);

}  // namespace meshwright
