#include "model/nn/config/borrowed.h"
#include "model/nn/modules/recurrent.h"

namespace meshwright::nn {
namespace {

/// Most blocks have linear attention, and the last of each few a gated softmax attention.
Network read_hybrid(Config& config, bool has_experts, bool fused_inputs) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.head_norm = Attention::HeadNorm::kEachHead;
  attention.gated = true;
  config.expect("attn_output_gate", true);
  config.accept({"partial_rotary_factor"});
  const GatedDeltaNet::Config delta{model.hidden,
                                    config.heads("linear_num_key_heads"),
                                    config.heads("linear_num_value_heads"),
                                    config.heads("linear_key_head_dim"),
                                    config.heads("linear_value_head_dim"),
                                    config.heads("linear_conv_kernel_dim"),
                                    fused_inputs};
  if (delta.value_heads % delta.key_heads != 0)
    config["linear_num_value_heads"].fail("must be a multiple of the {} linear_num_key_heads", delta.key_heads);
  const auto block = [&](bool linear, bool routed) {
    return model.block(
        linear ? share(GatedDeltaNet(delta)) : share(Attention(attention)),
        routed && has_experts ? share(Moe(read_experts_with_gated_share(model))) : share(Mlp(model.mlp())));
  };
  const std::int64_t period = config["full_attention_interval"].integer_or(4, 1);
  return model.build(block,
                     model.listed("layer_types", "linear_attention", "full_attention",
                                  [&](std::int64_t i) { return (i + 1) % period != 0; }),
                     has_experts && fused_inputs ? sparse_blocks(model) : PerBlock(model.blocks, 1));
}

Network read_next(Config& config) { return read_hybrid(config, true, true); }
Network read_3_5(Config& config) { return read_hybrid(config, false, false); }
Network read_3_5_moe(Config& config) { return read_hybrid(config, true, false); }

std::string with_shared_defaults(const std::string& own) {
  return own +
         ", num_attention_heads: 16, head_dim: 256, linear_conv_kernel_dim: 4, linear_key_head_dim: 128, "
         "linear_value_head_dim: 128, linear_num_key_heads: 16, linear_num_value_heads: 32";
}

}  // namespace

void add_qwen_next(Families& all) {
  all.push_back({{"qwen3_next"},
                 with_shared_defaults(
                     "vocab_size: 151936, hidden_size: 2048, intermediate_size: 5632, "
                     "num_hidden_layers: 48, num_key_value_heads: 2, num_experts: 512, num_experts_per_tok: 10, "
                     "moe_intermediate_size: 512, shared_expert_intermediate_size: 512, router_aux_loss_coef: 0.001"),
                 read_next});
  all.push_back({{"qwen3_5_text", "qwen3_5"},
                 with_shared_defaults("vocab_size: 248320, hidden_size: 4096, intermediate_size: 12288, "
                                      "num_hidden_layers: 32, num_key_value_heads: 4"),
                 read_3_5});
  all.push_back({{"qwen3_5_moe_text", "qwen3_5_moe"},
                 with_shared_defaults(
                     "vocab_size: 248320, hidden_size: 2048, num_hidden_layers: 40, "
                     "num_key_value_heads: 2, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 512, "
                     "shared_expert_intermediate_size: 512, router_aux_loss_coef: 0.001"),
                 read_3_5_moe});
}

}  // namespace meshwright::nn
