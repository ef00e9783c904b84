#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_qwen2_moe(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = config.flag("qkv_bias");
  const bool slides = config.flag("use_sliding_window");
  const std::int64_t end = config.count("max_window_layers");
  const auto block = [&](std::int64_t window, bool routed) {
    attention.mask.window = slides ? window : 0;
    return routed ? model.block(attention, read_experts_with_gated_share(model)) : model.block(attention, model.mlp());
  };
  return model.build(block, model.windows([&](std::int64_t i) { return i % 2 == 0 && i < end; }), sparse_blocks(model));
}

Network read_qwen3_moe(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.head_norm = Attention::HeadNorm::kEachHead;
  const bool slides = config.flag("use_sliding_window");
  config.accept({"max_window_layers"});
  const Moe::Config experts = model.experts();
  const auto block = [&](std::int64_t window, bool routed) {
    attention.mask.window = slides ? window : 0;
    return routed ? model.block(attention, experts) : model.block(attention, model.mlp());
  };
  return model.build(block, model.windows([](std::int64_t) { return true; }), sparse_blocks(model));
}

}  // namespace

void add_qwen_moe(Families& all) {
  all.push_back({{"qwen2_moe"},
                 "vocab_size: 151936, hidden_size: 2048, intermediate_size: 5632, num_hidden_layers: 24, "
                 "num_attention_heads: 16, num_key_value_heads: 16, qkv_bias: true, sliding_window: 4096, "
                 "max_window_layers: 28, num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408, "
                 "shared_expert_intermediate_size: 5632, norm_topk_prob: false, router_aux_loss_coef: 0.001",
                 read_qwen2_moe});
  all.push_back(
      {{"qwen3_moe", "qwen3_vl_moe", "qwen3_vl_moe_text"},
       "vocab_size: 151936, hidden_size: 2048, intermediate_size: 6144, num_hidden_layers: 24, "
       "num_attention_heads: 32, num_key_value_heads: 4, sliding_window: 4096, num_experts: 128, "
       "num_experts_per_tok: 8, moe_intermediate_size: 768, norm_topk_prob: false, router_aux_loss_coef: 0.001",
       read_qwen3_moe,
       /*runs=*/true});
}

}  // namespace meshwright::nn
