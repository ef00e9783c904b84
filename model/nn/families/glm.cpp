#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Attention::Config read_attention(Decoder& model) {
  Attention::Config attention = model.attention();
  attention.bias = model.config.flag("attention_bias");
  model.config.accept({"partial_rotary_factor"});
  return attention;
}

Network read_dense(Config& config, bool norms_after) {
  Decoder model(config);
  Mlp::Config mlp = model.mlp();
  std::tie(mlp.gate_name, mlp.up_name) = std::tuple("", "gate_up_proj");
  Block block = model.block(read_attention(model), mlp);
  if (norms_after) {
    block.mixer.after = model.norm("post_self_attn_layernorm");
    block.feed_forward.after = model.norm("post_mlp_layernorm");
  }
  return model.build([&] { return block; });
}

Network read_glm(Config& config) { return read_dense(config, /*norms_after=*/false); }
Network read_glm4(Config& config) { return read_dense(config, /*norms_after=*/true); }

Network read_glm4_moe(Config& config) {
  Decoder model(config);
  Attention::Config attention = read_attention(model);
  if (config.flag("use_qk_norm")) attention.head_norm = Attention::HeadNorm::kEachHead;
  const Moe::Config experts = read_grouped_experts(model);
  const auto block = [&](bool routed) {
    return routed ? model.block(attention, experts) : model.block(attention, model.mlp());
  };
  return model.build(block, after_dense_blocks(model));
}

constexpr const char* kDenseDefaults =
    "vocab_size: 151552, hidden_size: 4096, intermediate_size: 13696, num_hidden_layers: 40, num_attention_heads: 32, "
    "num_key_value_heads: 2, head_dim: 128, attention_bias: true, rms_norm_eps: 1.5625e-7";

}  // namespace

void add_glm(Families& all) {
  all.push_back({{"glm"}, kDenseDefaults, read_glm});
  all.push_back({{"glm4"}, kDenseDefaults, read_glm4});
  all.push_back(
      {{"glm4_moe", "glm4v_moe_text"},
       "vocab_size: 151552, hidden_size: 4096, intermediate_size: 10944, num_hidden_layers: 46, "
       "num_attention_heads: 96, num_key_value_heads: 8, head_dim: 128, num_experts: 128, num_experts_per_tok: 8, "
       "n_shared_experts: 1, moe_intermediate_size: 1408, first_k_dense_replace: 1, rms_norm_eps: 1e-5",
       read_glm4_moe});
}

}  // namespace meshwright::nn
