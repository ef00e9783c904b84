#include "model/frameworks/common/llama_like.h"

#include <algorithm>

#include "model/nn/modules/head.h"

namespace meshwright {
namespace {

bool is_plain(const nn::Mlp::Config& mlp) { return mlp.activation.gated && !mlp.gate_name.empty(); }

bool has_plain_attention(const Layer& layer) {
  if (const auto* latent = layer.find<nn::LatentAttention>()) return latent->config.top_keys == 0;
  const auto* attention = layer.find<nn::Attention>();
  return attention != nullptr && attention->inputs.size() == 3 && !attention->config.gated && !attention->core.sinks &&
         attention->config.head_norm <= nn::Attention::HeadNorm::kEachHead && attention->config.norm.weight;
}

bool has_plain_feed_forward(const Layer& layer) {
  const auto* experts = layer.find<nn::Moe>();
  if (experts == nullptr) return layer.find<nn::Mlp>() != nullptr && is_plain(layer.find<nn::Mlp>()->config);
  const nn::Moe::Config& config = experts->config;
  return is_plain(config.expert) && config.storage == nn::Moe::Storage::kApart && !config.shared_gate &&
         !config.to_latent && !config.router_bias;
}

bool is_llama_like(const Layer& layer) {
  if (layer.kind == Layer::Kind::kHead)
    return layer.find<nn::LanguageHead>() != nullptr && !layer.find<nn::Linear>()->bias;
  if (layer.kind != Layer::Kind::kBlock)
    return layer.kind != Layer::Kind::kPositions && (!layer.aside || layer.kind == Layer::Kind::kRotary);
  const nn::Block& block = *layer.find<nn::Block>();
  const auto is_pre_norm = [](const nn::Branch& branch) {
    return branch.before && branch.before->weight && !branch.after;
  };
  return !block.parallel && is_pre_norm(block.mixer) && is_pre_norm(block.feed_forward) && has_plain_attention(layer) &&
         has_plain_feed_forward(layer);
}

}  // namespace

bool is_llama_like(const Network& network) {
  return network.is_language_model() &&
         std::ranges::all_of(network.layers, [](const Layer& layer) { return is_llama_like(layer); });
}

}  // namespace meshwright
