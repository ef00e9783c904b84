#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

Attention::Config read_attention(Decoder& model, Attention::HeadNorm head_norm) {
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = model.config.flag("attention_bias");
  attention.head_norm = head_norm;
  model.config.accept({"clip_qkv"});
  return attention;
}

Network read_olmo(Config& config) {
  Decoder model(config);
  model.norms = {.epsilon = 1e-5, .centred = true, .weight = false};
  return model.build([&] { return model.block(read_attention(model, Attention::HeadNorm::kNone), model.mlp()); });
}

/// OLMo 2 and 3 have their norms after attention and the MLP.
Network read_olmo2(Config& config) {
  Decoder model(config);
  Attention::Config attention = read_attention(model, Attention::HeadNorm::kAcrossAllHeads);
  const auto block = [&](std::int64_t window) {
    attention.mask.window = window;
    return Block({std::nullopt, share(Attention(attention)), model.norm("post_attention_layernorm")},
                 {std::nullopt, share(Mlp(model.mlp())), model.norm("post_feedforward_layernorm")});
  };
  return model.build(block, model.windows([](std::int64_t i) { return (i + 1) % 4 != 0; }));
}

Network read_olmoe(Config& config) {
  Decoder model(config);
  const Attention::Config attention = read_attention(model, Attention::HeadNorm::kAcrossAllHeads);
  return model.build([&] { return model.block(attention, model.experts("intermediate_size")); });
}

}  // namespace

void add_olmo(Families& all) {
  const std::string dense =
      "vocab_size: 50304, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, num_attention_heads: 32, "
      "rms_norm_eps: 1e-5";
  all.push_back({{"olmo"}, dense, read_olmo});
  all.push_back({{"olmo2"}, dense, read_olmo2});
  all.push_back({{"olmo3"}, dense + ", sliding_window: 4096, rope_theta: 5e5", read_olmo2});
  all.push_back({{"olmoe"},
                 "vocab_size: 50304, hidden_size: 2048, intermediate_size: 2048, num_hidden_layers: 16, "
                 "num_attention_heads: 16, num_experts: 64, num_experts_per_tok: 8, norm_topk_prob: false, "
                 "rms_norm_eps: 1e-5, router_aux_loss_coef: 0.01",
                 read_olmoe});
}

}  // namespace meshwright::nn
