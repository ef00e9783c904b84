#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_minimax_m2(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.head_norm = Attention::HeadNorm::kAcrossAllHeads;
  config.accept({"rotary_dim", "partial_rotary_factor", "use_mtp", "mtp_transformer_layers"});
  for (const std::string_view key : {"use_qk_norm", "use_routing_bias"}) config.expect(key, true);
  config.expect("qk_norm_type", "per_layer");
  config.expect("scoring_func", "sigmoid");
  Moe::Config experts = with_mixtral_names(model.experts("intermediate_size"));
  experts.routing.sigmoid = true;
  experts.correction_bias = correction_bias("block_sparse_moe", experts.routing);
  return model.build([&] { return model.block(attention, experts); });
}

}  // namespace

void add_minimax(Families& all) {
  all.push_back({{"minimax_m2"},
                 "vocab_size: 200064, hidden_size: 3072, intermediate_size: 1536, num_hidden_layers: 62, "
                 "num_attention_heads: 48, num_key_value_heads: 8, head_dim: 128, num_experts: 256, "
                 "num_experts_per_tok: 8, rope_theta: 5e6, router_aux_loss_coef: 0.001",
                 read_minimax_m2});
}

}  // namespace meshwright::nn
