#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/training/network/network.h"

/// The parts of read_network.
namespace meshwright {

inline constexpr double kMostParameters = 1e15;

/// What sets one block apart from another.
struct BlockTraits {
  bool routed = false;
  std::int64_t window = 0;
};

/// Every key of a config.json that some family reads.
const std::vector<std::string>& config_keys();
/// Reads a Hugging Face config, filling in what its family assumes for keys that are left out.
Network read_config(Value config, const std::string& key);
std::vector<Layer> transformer_layers(const std::string& type, const Transformer& sizes,
                                      const std::vector<BlockTraits>& blocks);
/// Reads a network that is given layer by layer.
std::vector<Layer> read_opaque_layers(const Field& layers);

}  // namespace meshwright
