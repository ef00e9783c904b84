#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

/// Attention and the MLP side by side, after one LayerNorm. Where blocks slide, the others have no rotary embedding.
Network read_cohere(Config& config) {
  Decoder model(config);
  model.use_layer_norm("layer_norm_eps", /*bias=*/false);
  config.accept({"logit_scale", "model_max_length"});
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  if (config.flag("use_qk_norm")) attention.head_norm = Attention::HeadNorm::kEachHeadApart;
  const std::int64_t period = config.either({"sliding_window_pattern", "_sliding_window_pattern"}).integer_or(1, 1);
  const auto block = [&](std::int64_t window) {
    attention.mask.window = window;
    attention.rotary = period == 1 || window > 0;
    Block made = model.block(attention, model.mlp());
    made.parallel = true;
    made.feed_forward.before.reset();
    return made;
  };
  return model.build(block, model.windows([&](std::int64_t i) { return (i + 1) % period != 0; }));
}

}  // namespace

void add_cohere(Families& all) {
  const std::string sizes =
      "vocab_size: 256000, hidden_size: 8192, intermediate_size: 22528, num_hidden_layers: 40, num_attention_heads: "
      "64, "
      "tie_word_embeddings: true";
  all.push_back({{"cohere"}, sizes + ", rope_theta: 5e5", read_cohere});
  all.push_back({{"cohere2"}, sizes + ", sliding_window: 4096, sliding_window_pattern: 4", read_cohere});
}

}  // namespace meshwright::nn
