#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_mistral(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  const auto block = [&](std::int64_t window) {
    attention.mask.window = window;
    return model.block(attention, model.mlp());
  };
  return model.build(block, model.windows([](std::int64_t) { return true; }));
}

Network read_mixtral(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  const Moe::Config experts = with_mixtral_names(model.experts("intermediate_size"));
  const auto block = [&](std::int64_t window, bool routed) {
    attention.mask.window = window;
    return routed ? model.block(attention, experts) : model.block(attention, model.mlp());
  };
  const auto all = [](std::int64_t) { return true; };
  return model.build(block, model.windows(all), model.routed(all));
}

}  // namespace

void add_mistral(Families& all) {
  all.push_back({{"mistral", "ministral"},
                 "vocab_size: 32000, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, "
                 "num_attention_heads: 32, num_key_value_heads: 8, sliding_window: 4096",
                 read_mistral,
                 /*runs=*/true});
  all.push_back({{"mixtral"},
                 "vocab_size: 32000, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, "
                 "num_attention_heads: 32, num_key_value_heads: 8, rms_norm_eps: 1e-5, rope_theta: 1e6, "
                 "num_experts: 8, num_experts_per_tok: 2, router_aux_loss_coef: 0.001",
                 read_mixtral,
                 /*runs=*/true});
}

}  // namespace meshwright::nn
