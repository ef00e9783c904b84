#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

Network read_dense(Decoder& model, Attention::Config attention) {
  const bool slides = model.config.flag("use_sliding_window");
  const std::int64_t first = model.config.count("max_window_layers");
  const auto block = [&](std::int64_t window) {
    attention.mask.window = slides ? window : 0;
    return model.block(attention, model.mlp());
  };
  return model.build(block, model.windows([&](std::int64_t i) { return i >= first; }));
}

Network read_qwen2(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = true;
  config.expect("attention_bias", true);
  return read_dense(model, attention);
}

Network read_qwen3(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.head_norm = Attention::HeadNorm::kEachHead;
  return read_dense(model, attention);
}

}  // namespace

void add_qwen(Families& all) {
  all.push_back({{"qwen2", "qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text"},
                 "vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32, "
                 "num_attention_heads: 32, num_key_value_heads: 32, sliding_window: 4096, max_window_layers: 28",
                 read_qwen2,
                 /*runs=*/true});
  all.push_back({{"qwen3", "qwen3_vl", "qwen3_vl_text"},
                 "vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32, "
                 "num_attention_heads: 32, num_key_value_heads: 32, head_dim: 128, sliding_window: 4096, "
                 "max_window_layers: 28",
                 read_qwen3,
                 /*runs=*/true});
}

}  // namespace meshwright::nn
