#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

Network read_granite_moe(Config& config) {
  Decoder model(config);
  config.accept({"embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling"});
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  Moe::Config experts = model.experts("intermediate_size");
  experts.storage = Moe::Storage::kStacked;
  experts.router_name = "block_sparse_moe.router.layer";
  std::tie(experts.expert.name, experts.expert.up_name, experts.expert.down_name) =
      std::tuple("block_sparse_moe", "input_linear.weight", "output_linear.weight");
  return model.build([&] { return model.block(attention, experts); });
}

}  // namespace

void add_granite_moe(Families& all) {
  all.push_back({{"granitemoe"},
                 "vocab_size: 32000, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, "
                 "num_attention_heads: 32, num_experts: 8, num_experts_per_tok: 2, router_aux_loss_coef: 0.001",
                 read_granite_moe});
}

}  // namespace meshwright::nn
