#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_ernie(Config& config, bool has_experts) {
  Decoder model(config);
  const bool bias = config.flag("use_bias");
  model.head_bias = bias && has_experts;
  Attention::Config attention = model.attention();
  Mlp::Config mlp = model.mlp();
  attention.bias = attention.output_bias = mlp.bias = bias;
  if (!has_experts) return model.build([&] { return model.block(attention, mlp); });

  Moe::Config experts = model.experts();
  experts.correction_bias = correction_bias("mlp.moe_statics", experts.routing);
  experts.correction_bias->shape = {1, experts.routing.experts};
  experts.correction_bias->buffer = false;  // transformers counts it, though it does not train it
  if (const std::int64_t shared = config.count("moe_num_shared_experts", 64); shared > 0) {
    experts.shared = mlp;
    std::tie(experts.shared->name, experts.shared->width) =
        std::tuple("mlp.shared_experts", shared * experts.expert.width);
  }
  config.accept({"moe_norm_min", "moe_use_aux_free", "moe_gate", "moe_capacity"});
  const std::int64_t first = config.count("moe_layer_start_index"),
                     step = config["moe_layer_interval"].integer_or(1, 1);
  const std::int64_t last = config["moe_layer_end_index"].integer_or(-1, -1);
  const auto block = [&](bool routed) {
    return routed ? model.block(attention, experts) : model.block(attention, mlp);
  };
  return model.build(block, model.routed([&](std::int64_t i) {
    return (i + 1) % step == 0 && i >= first && (last < 0 || i <= last);
  }));
}

Network read_dense(Config& config) { return read_ernie(config, false); }
Network read_sparse(Config& config) { return read_ernie(config, true); }

}  // namespace

void add_ernie(Families& all) {
  all.push_back({{"ernie4_5"},
                 "vocab_size: 103424, hidden_size: 1024, intermediate_size: 3072, num_hidden_layers: 18, "
                 "num_attention_heads: 16, num_key_value_heads: 2, head_dim: 128, rms_norm_eps: 1e-5, rope_theta: 5e5, "
                 "tie_word_embeddings: true",
                 read_dense});
  all.push_back(
      {{"ernie4_5_moe"},
       "vocab_size: 103424, hidden_size: 2560, intermediate_size: 12288, num_hidden_layers: 28, "
       "num_attention_heads: 20, num_key_value_heads: 4, num_experts: 64, num_experts_per_tok: 6, "
       "moe_intermediate_size: 1536, moe_num_shared_experts: 2, moe_layer_start_index: 1, rms_norm_eps: 1e-5, "
       "rope_theta: 5e5, router_aux_loss_coef: 0.001, tie_word_embeddings: true",
       read_sparse});
}

}  // namespace meshwright::nn
