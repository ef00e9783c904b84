#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_gpt_neox(Config& config) {
  Decoder model(config);
  model.use_layer_norm("layer_norm_eps");
  model.activation.gated = false;
  model.names = {"gpt_neox.embed_in", "gpt_neox.rotary_emb", "gpt_neox.layers", "gpt_neox.final_layer_norm",
                 "embed_out"};
  config.accept({"rotary_pct", "rotary_emb_base", "partial_rotary_factor"});
  const Value none;
  Attention::Config attention =
      with_neox_names(model.attention_sizes(config["num_attention_heads"], Field(none), Field(none)));
  model.read_rope(attention.head_dim);
  attention.rotary = true;
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.dropout = config.probability("attention_dropout");
  Mlp::Config mlp = with_neox_names(model.mlp());
  mlp.bias = true;
  Block block = model.block(attention, mlp);
  block.parallel = config.flag("use_parallel_residual");
  block.dropout = config.probability("hidden_dropout");
  return model.build([&] { return block; });
}

}  // namespace

void add_gpt_neox(Families& all) {
  all.push_back({{"gpt_neox"},
                 "vocab_size: 50432, hidden_size: 6144, intermediate_size: 24576, num_hidden_layers: 44, "
                 "num_attention_heads: 64, hidden_act: gelu, attention_bias: true, use_parallel_residual: true",
                 read_gpt_neox});
}

}  // namespace meshwright::nn
