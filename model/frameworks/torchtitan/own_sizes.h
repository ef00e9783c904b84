#pragma once

#include <optional>
#include <string>

#include "model/base/field.h"
#include "model/nn/network.h"

/// torchtitan's Llama 3 and Qwen3 in sizes that it has no flavor for. A recipe builds their layers, and registers them.
namespace meshwright::exchange::torchtitan {

inline constexpr std::string_view kLayerSizes[] = {
    "n_layers", "dim", "n_heads", "n_kv_heads", "head_dim", "hidden_dim", "moe_hidden_dim", "num_experts", "top_k"};

struct OwnSizes {
  std::string name;  // llama3 or qwen3
  /// The arguments of its function that builds the layers; and vocab_size, enable_weight_tying and theta.
  Value layers, others;
};

/// If one of the two is the network, at some size.
std::optional<OwnSizes> own_sizes_of(const Network& network);
/// As a job's `model`.
Value model_of(const OwnSizes& sizes);

}  // namespace meshwright::exchange::torchtitan
