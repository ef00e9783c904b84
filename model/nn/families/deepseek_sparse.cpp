#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

/// 1 for the blocks that choose their own keys, where others take the last choice.
PerBlock indexing_blocks(Decoder& model) {
  Config& config = model.config;
  const std::string pattern =
      config["index_topk_pattern"].value().is_text() ? word_of(config["index_topk_pattern"]) : "";
  const std::int64_t period = std::max<std::int64_t>(config.count("index_topk_freq"), 1);
  const std::int64_t offset = config["index_skip_topk_offset"].integer_or(2, 0, kMostLayers);
  return model.listed("indexer_types", "full", "shared", [&](std::int64_t i) {
    return i < std::ssize(pattern) ? pattern[i] == 'f' : std::max<std::int64_t>(i - offset + 1, 0) % period == 0;
  });
}

/// DeepSeek-V3 with sparse attention.
Network read_sparse(Config& config) {
  Decoder model(config);
  LatentAttention::Config attention = read_latent_attention(model);
  attention.top_keys = config["index_topk"].integer(1, kMostTokens);
  attention.index_head_dim = config.heads("index_head_dim");
  const std::int64_t index_heads = config.heads("index_n_heads");
  config.accept({"indexer_rope_interleave", "layer_types"});
  const Moe::Config experts = read_grouped_experts(model);
  const auto block = [&](bool indexes, bool routed) {
    attention.index_heads = indexes ? index_heads : 0;
    return model.block(share(LatentAttention(attention)), routed ? share(Moe(experts)) : share(Mlp(model.mlp())));
  };
  return model.build(block, indexing_blocks(model), after_dense_blocks(model));
}

}  // namespace

void add_deepseek_sparse(Families& all) {
  all.push_back(
      {{"deepseek_v32"},
       "vocab_size: 129280, hidden_size: 7168, intermediate_size: 18432, num_hidden_layers: 61, "
       "num_attention_heads: 128, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, "
       "qk_rope_head_dim: 64, v_head_dim: 128, num_experts: 256, num_experts_per_tok: 8, n_shared_experts: 1, "
       "moe_intermediate_size: 2048, first_k_dense_replace: 3, n_group: 8, topk_group: 4, "
       "routed_scaling_factor: 2.5, index_topk: 2048, index_head_dim: 128, index_n_heads: 64",
       read_sparse});
  all.push_back(
      {{"glm_moe_dsa"},
       "vocab_size: 154880, hidden_size: 6144, intermediate_size: 12288, num_hidden_layers: 78, "
       "num_attention_heads: 64, q_lora_rank: 2048, kv_lora_rank: 512, qk_nope_head_dim: 192, "
       "qk_rope_head_dim: 64, v_head_dim: 256, num_experts: 256, num_experts_per_tok: 8, n_shared_experts: 1, "
       "moe_intermediate_size: 2048, first_k_dense_replace: 3, routed_scaling_factor: 2.5, index_topk: 2048, "
       "index_head_dim: 128, index_n_heads: 32, rms_norm_eps: 1e-5",
       read_sparse});
}

}  // namespace meshwright::nn
