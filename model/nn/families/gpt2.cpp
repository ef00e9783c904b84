#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

Network read_gpt2(Config& config) {
  Decoder model(config, config.either({"hidden_size", "n_embd"}).integer(1, kMostWidth),
                config.either({"num_hidden_layers", "n_layer"}).integer(1, kMostLayers));
  model.use_layer_norm("layer_norm_epsilon");
  model.use_activation("activation_function", /*gated=*/false);
  model.learned_positions = config.either({"max_position_embeddings", "n_positions"}).integer(1, kMostTokens);
  model.names = {"transformer.wte", "transformer.wpe", "transformer.h", "transformer.ln_f"};
  config.accept({"n_ctx", "embd_pdrop", "scale_attn_weights", "scale_attn_by_inverse_layer_idx", "summary_type",
                 "summary_use_proj", "summary_activation", "summary_proj_to_labels", "summary_first_dropout"});

  const Value none;
  Attention::Config attention =
      model.attention_sizes(config.either({"num_attention_heads", "n_head"}), Field(none), Field(none));
  config.expect("num_key_value_heads", attention.heads);
  attention.dropout = config.probability("attn_pdrop");
  attention.bias = attention.output_bias = attention.transposed = true;
  std::tie(attention.name, attention.fused_name, attention.output_name) = std::tuple("attn", "c_attn", "c_proj");
  Mlp::Config mlp =
      model.mlp(config.either({"n_inner", "intermediate_size"}).integer_or(4 * model.hidden, 1, kMostWidth));
  mlp.bias = mlp.transposed = true;
  std::tie(mlp.up_name, mlp.down_name) = std::tuple("c_fc", "c_proj");

  Block block({model.norm("ln_1"), share(Attention(attention))}, {model.norm("ln_2"), share(Mlp(mlp))});
  block.dropout = config.probability("resid_pdrop");
  return model.build([&] { return block; });
}

}  // namespace

void add_gpt2(Families& all) {
  all.push_back({{"gpt2"},
                 "vocab_size: 50257, hidden_size: 768, num_hidden_layers: 12, num_attention_heads: 12, "
                 "max_position_embeddings: 1024, activation_function: gelu_new, attn_pdrop: 0.1, resid_pdrop: 0.1, "
                 "tie_word_embeddings: true",
                 read_gpt2});
}

}  // namespace meshwright::nn
