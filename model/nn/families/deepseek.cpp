#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_deepseek(Config& config, bool sigmoid) {
  Decoder model(config);
  const ModulePtr attention = share(LatentAttention(read_latent_attention(model)));
  Moe::Config experts = read_grouped_experts(model, sigmoid);
  const bool bias = !sigmoid && config.flag("mlp_bias");
  if (experts.shared) experts.shared->bias = bias;
  const auto block = [&](bool routed) {
    if (routed) return model.block(attention, share(Moe(experts)));
    Mlp::Config mlp = model.mlp();
    mlp.bias = bias;
    return model.block(attention, share(Mlp(mlp)));
  };
  return model.build(block, after_dense_blocks(model));
}

Network read_v2(Config& config) { return read_deepseek(config, /*sigmoid=*/false); }
Network read_v3(Config& config) { return read_deepseek(config, /*sigmoid=*/true); }

}  // namespace

void add_deepseek(Families& all) {
  all.push_back({{"deepseek_v2"},
                 "vocab_size: 102400, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, "
                 "num_attention_heads: 32, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, "
                 "qk_rope_head_dim: 64, v_head_dim: 128, num_experts: 64, num_experts_per_tok: 6, n_shared_experts: 2, "
                 "moe_intermediate_size: 1407, norm_topk_prob: false, topk_method: greedy",
                 read_v2});
  all.push_back(
      {{"deepseek_v3", "kimi_k2"},
       "vocab_size: 129280, hidden_size: 7168, intermediate_size: 18432, num_hidden_layers: 61, "
       "num_attention_heads: 128, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, "
       "qk_rope_head_dim: 64, v_head_dim: 128, num_experts: 256, num_experts_per_tok: 8, n_shared_experts: 1, "
       "moe_intermediate_size: 2048, first_k_dense_replace: 3, n_group: 8, topk_group: 4, "
       "routed_scaling_factor: 2.5",
       read_v3,
       /*runs=*/true});
  all.push_back(
      {{"glm4_moe_lite"},
       "vocab_size: 154880, hidden_size: 2048, intermediate_size: 10240, num_hidden_layers: 47, "
       "num_attention_heads: 20, q_lora_rank: 768, kv_lora_rank: 512, qk_nope_head_dim: 192, "
       "qk_rope_head_dim: 64, v_head_dim: 256, num_experts: 64, num_experts_per_tok: 4, n_shared_experts: 1, "
       "moe_intermediate_size: 1536, first_k_dense_replace: 1, routed_scaling_factor: 1.8, rms_norm_eps: 1e-5",
       read_v3});
}

}  // namespace meshwright::nn
