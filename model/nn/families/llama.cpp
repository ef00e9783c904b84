#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

Network read_llama(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  Mlp::Config mlp = model.mlp();
  mlp.bias = config.flag("mlp_bias");
  return model.build([&] { return model.block(attention, mlp); });
}

/// Llama with scaled embeddings, scores, residuals and logits, which neighbouring kernels absorb.
Network read_granite(Config& config) {
  config.accept({"embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling"});
  return read_llama(config);
}

constexpr const char* kDefaults =
    "vocab_size: 32000, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, num_attention_heads: 32";

}  // namespace

void add_llama(Families& all) {
  all.push_back({{"llama"}, kDefaults, read_llama, /*runs=*/true});
  all.push_back({{"granite"}, kDefaults, read_granite});
}

}  // namespace meshwright::nn
