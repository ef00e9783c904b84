#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

Network read_falcon(Config& config) {
  Decoder model(config, config.either({"hidden_size", "n_embed"}).integer(1, kMostWidth),
                config.either({"num_hidden_layers", "n_layer"}).integer(1, kMostLayers));
  model.use_layer_norm("layer_norm_epsilon");
  model.use_activation("activation", /*gated=*/false);
  model.names = {"transformer.word_embeddings", "transformer.rotary_emb", "transformer.h", "transformer.ln_f"};
  const bool grouped = config.flag("new_decoder_architecture"), single = config.flag("multi_query");
  config.accept({"num_key_value_heads"});  // transformers derives it, and saves it too
  const Value none, one = 1;
  const Field groups = config.either({"num_kv_heads", "n_head_kv"});
  Attention::Config attention = with_neox_names(model.attention_sizes(
      config.either({"num_attention_heads", "n_head"}), grouped ? groups : Field(single ? one : none), Field(none)));
  attention.name = "self_attention";
  attention.dropout = config.probability("attention_dropout");
  attention.rotary = !config.flag("alibi");
  model.read_rope(attention.head_dim);
  if (!attention.rotary) model.rope.reset();
  Mlp::Config mlp = with_neox_names(model.mlp(config["ffn_hidden_size"].integer_or(4 * model.hidden, 1, kMostWidth)));
  attention.bias = attention.output_bias = mlp.bias = config.flag("bias");

  Block block = model.block(attention, mlp);
  block.parallel = config.flag("parallel_attn");
  block.dropout = config.probability("hidden_dropout");
  const bool two_norms = config["num_ln_in_parallel_attn"].integer_or(grouped ? 2 : 1, 1, 2) == 2;
  if (block.parallel) block.feed_forward.before.reset();
  if (block.parallel && two_norms) {
    block.mixer.before = model.norm("ln_attn");
    block.feed_forward.before = model.norm("ln_mlp");
  }
  return model.build([&] { return block; });
}

}  // namespace

void add_falcon(Families& all) {
  all.push_back({{"falcon"},
                 "vocab_size: 65024, hidden_size: 4544, num_hidden_layers: 32, num_attention_heads: 71, "
                 "multi_query: true, parallel_attn: true, activation: gelu, tie_word_embeddings: true",
                 read_falcon});
}

}  // namespace meshwright::nn
