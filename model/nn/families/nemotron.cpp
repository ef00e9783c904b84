#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

Network read_nemotron(Config& config) {
  Decoder model(config);
  model.use_layer_norm("norm_eps");
  model.activation.gated = false;
  config.accept({"partial_rotary_factor"});
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  Mlp::Config mlp = model.mlp();
  mlp.bias = config.flag("mlp_bias");
  return model.build([&] { return model.block(attention, mlp); });
}

}  // namespace

void add_nemotron(Families& all) {
  all.push_back({{"nemotron"},
                 "vocab_size: 256000, hidden_size: 6144, intermediate_size: 24576, num_hidden_layers: 32, "
                 "num_attention_heads: 48, hidden_act: relu2, initializer_range: 0.0134",
                 read_nemotron});
}

}  // namespace meshwright::nn
