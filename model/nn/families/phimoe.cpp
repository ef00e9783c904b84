#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_phimoe(Config& config) {
  Decoder model(config);
  model.use_layer_norm("rms_norm_eps");
  model.head_bias = config.flag("lm_head_bias");
  config.accept({"input_jitter_noise", "original_max_position_embeddings"});
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.mask.window = config.count("sliding_window");
  const Moe::Config experts = with_mixtral_names(model.experts("intermediate_size"));
  return model.build([&] { return model.block(attention, experts); });
}

}  // namespace

void add_phimoe(Families& all) {
  all.push_back({{"phimoe"},
                 "vocab_size: 32064, hidden_size: 4096, intermediate_size: 6400, num_hidden_layers: 32, "
                 "num_attention_heads: 32, num_key_value_heads: 8, num_experts: 16, num_experts_per_tok: 2, "
                 "norm_topk_prob: false, rope_theta: 1e6, router_aux_loss_coef: 0.001",
                 read_phimoe});
}

}  // namespace meshwright::nn
