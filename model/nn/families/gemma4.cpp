#include "model/nn/config/borrowed.h"
#include "model/nn/modules/per_layer_inputs.h"

namespace meshwright::nn {
namespace {

/// The experts work beside the dense MLP, and each has norms of its own.
Branch with_experts(Decoder& model, const ModulePtr& mlp) {
  Moe::Config experts = with_stacked_experts(model.experts(), Moe::Storage::kStacked);
  experts.expert.name = "experts";
  experts.router_name = "router.proj";
  experts.router_scales = {{"router.scale", Parameter::Use::kScale, {model.hidden}},
                           {"router.per_expert_scale", Parameter::Use::kScale, {experts.routing.experts}}};
  const Sum both(
      {model.norm("pre_feedforward_layernorm"), mlp, model.norm("post_feedforward_layernorm_1")},
      {model.norm("pre_feedforward_layernorm_2"), share(Moe(experts)), model.norm("post_feedforward_layernorm_2")});
  return {std::nullopt, share(both), model.norm("post_feedforward_layernorm")};
}

/// Blocks that see the whole sequence have wider heads, and may have fewer for keys, which are then the values too.
Attention::Config global_attention(Config& config, Attention::Config attention) {
  const std::vector<Field> listed = config["per_layer_config"].entries();
  const Field width =
      listed.empty() || config.is_typed("global_head_dim") ? config["global_head_dim"] : listed.back()["head_dim"];
  const Field stated = config["num_global_key_value_heads"];
  const Field heads = listed.empty() || stated ? stated : listed.back()["num_key_value_heads"];
  attention.head_dim = width.integer_or(attention.head_dim, 1, kMostHeads);
  if (config.flag("attention_k_eq_v")) attention.keys = Attention::Keys::kAlsoValues;
  if (attention.keys == Attention::Keys::kAlsoValues || !stated)
    attention.key_value_heads = heads.integer_or(attention.key_value_heads, 1, kMostHeads);
  if (attention.heads % attention.key_value_heads != 0) heads.fail("must divide the {} heads", attention.heads);
  return attention;
}

Network read_gemma4(Config& config) {
  Decoder model(config);
  model.use_activation("hidden_activation");
  model.soft_capped_logits = bool(config["final_logit_softcapping"]);
  config.expect("use_bidirectional_attention", "vision");
  config.accept({"num_experts", "top_k_experts", "moe_intermediate_size"});
  Attention::Config local = model.attention();
  local.bias = local.output_bias = config.flag("attention_bias");
  local.head_norm = Attention::HeadNorm::kEachHead;
  local.value_norm = true;
  const Attention::Config global = global_attention(config, local);
  local.mask.window = config.count("sliding_window");
  const bool routed = config.flag("enable_moe_block"), doubled = config.flag("use_double_wide_mlp");
  const std::int64_t own_width = config.count("hidden_size_per_layer_input", kMostHeads);
  if (own_width > 0) {
    const std::int64_t vocabulary = config["vocab_size_per_layer_input"].integer(1, kMostTokens);
    model.side_input =
        token_layer("model.per_layer_inputs", Layer::Kind::kEmbedding, model.blocks * own_width,
                    share(PerLayerInputs(vocabulary, model.hidden, model.blocks, own_width, model.norms)));
    model.side_input->prefix = "model";
    model.side_input->aside = true;
  }
  const std::int64_t first_reuse = model.blocks - config.count("num_kv_shared_layers", model.blocks);
  if (first_reuse < model.blocks)
    config.note("A block that reuses keys and values is taken to keep a copy of them, and no stage to send them.");
  const auto block = [&](bool slides, bool reuses) {
    Attention::Config attention = slides ? local : global;
    if (reuses) attention.keys = Attention::Keys::kOfAnEarlierLayer;
    const ModulePtr mlp = share(Mlp(model.mlp(config.width("intermediate_size") * (reuses && doubled ? 2 : 1))));
    Block made = sandwiched_block(model, share(Attention(attention)), mlp);
    if (routed) made.feed_forward = with_experts(model, mlp);
    if (own_width > 0)
      made.last = {std::nullopt, share(PerLayerGate(model.hidden, own_width)), model.norm("post_per_layer_input_norm")};
    made.buffers = {
        {.name = "layer_scalar", .use = Parameter::Use::kScale, .shape = {1}, .frozen = true, .buffer = true}};
    return made;
  };
  PerBlock slides = model.listed("layer_types", "sliding_attention", "full_attention",
                                 [](std::int64_t i) { return (i + 1) % 6 != 0; });
  slides.back() = 0;
  return model.build(block, slides, model.each([&](std::int64_t i) { return i >= first_reuse; }));
}

}  // namespace

void add_gemma4(Families& all) {
  all.push_back({{"gemma4_text", "gemma4"},
                 "vocab_size: 262144, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 30, "
                 "num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, global_head_dim: 512, "
                 "hidden_activation: gelu_pytorch_tanh, sliding_window: 512, vocab_size_per_layer_input: 262144, "
                 "hidden_size_per_layer_input: 256, tie_word_embeddings: true",
                 read_gemma4});
}

}  // namespace meshwright::nn
