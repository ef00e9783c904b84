#include "model/frameworks/transformers/fused_experts.h"

#include "model/nn/modules/moe.h"

namespace meshwright {

std::vector<PackedTensor> fused_experts(const ModelWeights& weights, std::size_t layer) {
  const auto* moe = weights.network.layers[layer].find<nn::Moe>();
  if (moe == nullptr || moe->config.storage != nn::Moe::Storage::kApart) return {};
  const std::string stem = weights.network.layers[layer].full_name({moe->config.expert.name}) + ".";
  const auto fuse = [&](const std::string& name, std::span<const Parameter> parts) {
    const Shape& each = parts.front().shape;
    PackedTensor packed{{name_in_transformers(stem + name), stem + name},
                        {parts.front().experts, std::ssize(parts) * each[0], each[1]}};
    for (std::int64_t expert = 0; expert < packed.shape[0]; ++expert) {
      for (const Parameter& part : parts) packed.blocks.push_back(weights.expert(layer, part, expert));
    }
    return packed;
  };
  return {fuse(moe->config.expert.activation.gated ? "gate_up_proj" : "up_proj", moe->inputs),
          fuse("down_proj", {&moe->down, 1})};
}

std::string name_in_transformers(std::string name) {
  constexpr std::string_view kOld = ".block_sparse_moe.";
  const std::size_t found = name.find(kOld);
  return found == std::string::npos ? name : name.replace(found, kOld.size(), ".mlp.");
}

}  // namespace meshwright
