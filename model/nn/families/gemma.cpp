#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_gemma(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  config.accept({"hidden_activation"});
  return model.build([&] { return model.block(attention, model.mlp()); });
}

/// All blocks slide but the last of each period. Capping attention's scores happens within its kernel.
Network read_sandwiched(Config& config, Attention::HeadNorm head_norm) {
  Decoder model(config);
  model.use_activation("hidden_activation");
  model.soft_capped_logits = bool(config["final_logit_softcapping"]);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.head_norm = head_norm;
  config.accept({"query_pre_attn_scalar", "attn_logit_softcapping", "rope_local_base_freq", "sliding_window_size"});
  const std::int64_t period = config.either({"sliding_window_pattern", "_sliding_window_pattern"}).integer(1);
  const auto block = [&](std::int64_t window) {
    attention.mask.window = window;
    return sandwiched_block(model, share(Attention(attention)), share(Mlp(model.mlp())));
  };
  return model.build(block, model.windows([&](std::int64_t i) { return (i + 1) % period != 0; }));
}

Network read_gemma2(Config& config) { return read_sandwiched(config, Attention::HeadNorm::kNone); }
Network read_gemma3(Config& config) { return read_sandwiched(config, Attention::HeadNorm::kEachHead); }

}  // namespace

void add_gemma(Families& all) {
  all.push_back({{"gemma"},
                 "vocab_size: 256000, hidden_size: 3072, intermediate_size: 24576, num_hidden_layers: 28, "
                 "num_attention_heads: 16, num_key_value_heads: 16, head_dim: 256, hidden_act: gelu_pytorch_tanh, "
                 "tie_word_embeddings: true",
                 read_gemma});
  all.push_back(
      {{"gemma2"},
       "vocab_size: 256000, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26, "
       "num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, hidden_activation: gelu_pytorch_tanh, "
       "sliding_window: 4096, sliding_window_pattern: 2, final_logit_softcapping: 30, tie_word_embeddings: true",
       read_gemma2});
  all.push_back({{"gemma3_text", "gemma3"},
                 "vocab_size: 262208, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26, "
                 "num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, hidden_activation: gelu_pytorch_tanh, "
                 "sliding_window: 4096, sliding_window_pattern: 6, rope_theta: 1e6, tie_word_embeddings: true",
                 read_gemma3});
}

}  // namespace meshwright::nn
