#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_gpt_oss(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.sinks = true;
  config.accept({"swiglu_alpha", "swiglu_limit", "initial_context_length"});
  model.activation = Activation("clamped_swiglu");
  Moe::Config experts = with_stacked_experts(model.experts("intermediate_size"), Moe::Storage::kStackedTransposed);
  experts.expert.bias = experts.router_bias = experts.interleaved = true;
  experts.router_name = "mlp.router";
  const auto block = [&](std::int64_t window) {
    attention.mask.window = window;
    return model.block(attention, experts);
  };
  return model.build(block, model.windows([](std::int64_t i) { return i % 2 == 0; }));
}

}  // namespace

void add_gpt_oss(Families& all) {
  all.push_back(
      {{"gpt_oss"},
       "vocab_size: 201088, hidden_size: 2880, intermediate_size: 2880, num_hidden_layers: 36, "
       "num_attention_heads: 64, num_key_value_heads: 8, head_dim: 64, attention_bias: true, "
       "sliding_window: 128, num_experts: 128, num_experts_per_tok: 4, rms_norm_eps: 1e-5, rope_theta: 150000, "
       "rope_scaling: {rope_type: yarn, factor: 32, truncate: false, original_max_position_embeddings: 4096}, "
       "router_aux_loss_coef: 0.001",
       read_gpt_oss});
}

}  // namespace meshwright::nn
