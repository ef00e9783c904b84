#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

/// Llama, but the last of each few blocks has no rotary embedding.
Network read_smollm3(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  Mlp::Config mlp = model.mlp();
  mlp.bias = config.flag("mlp_bias");
  const bool slides = config.flag("use_sliding_window");
  config.accept({"max_window_layers"});
  const auto block = [&](bool rotary, std::int64_t window) {
    attention.rotary = rotary;
    attention.mask.window = slides ? window : 0;
    return model.block(attention, mlp);
  };
  const PerBlock rotary = rotary_blocks(model);
  return model.build(block, rotary, model.windows([&](std::int64_t i) { return rotary[i] == 0; }));
}

}  // namespace

void add_smollm3(Families& all) {
  all.push_back({{"smollm3"},
                 "vocab_size: 128256, hidden_size: 2048, intermediate_size: 11008, num_hidden_layers: 36, "
                 "num_attention_heads: 16, num_key_value_heads: 4, rope_theta: 2e6, tie_word_embeddings: true",
                 read_smollm3});
}

}  // namespace meshwright::nn
