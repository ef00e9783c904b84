#include "model/nn/config/borrowed.h"

// Megatron Core's GPTModel, whose flags combine freely. `import` gives this type where no other family has the network.
// Keys and tensors have Llama's and DeepSeek's names where those have any, and else Megatron's.
namespace meshwright::nn {
namespace {

Attention::Config read_attention(Decoder& model, bool bias) {
  Config& config = model.config;
  Attention::Config attention = model.attention();
  attention.bias = config.flag("add_qkv_bias") || bias;
  attention.output_bias = bias;
  attention.gated = config.flag("attention_output_gate");
  attention.sinks = config.flag("attention_sinks");
  const bool learned = config.flag("qk_layernorm");
  if (config.flag("qk_l2_norm") && !learned) attention.norm = {model.norms.epsilon, false, false, false};
  if (learned || !attention.norm.weight) attention.head_norm = Attention::HeadNorm::kEachHead;
  return attention;
}

Moe::Config read_experts(Decoder& model, bool bias) {
  Config& config = model.config;
  Moe::Config experts = read_grouped_experts(model, config.flag("expert_bias"));
  experts.routing.group_top = 2;
  experts.expert.bias = experts.router_bias = bias;
  if (bias) experts = with_stacked_experts(experts, Moe::Storage::kStackedTransposed);  // as gpt-oss has its biases
  if (config.count("shared_expert_intermediate_size") > 0) {
    experts.shared = model.mlp("shared_expert_intermediate_size");
    experts.shared->name = "mlp.shared_experts";
    experts.shared->bias = bias;
  }
  if (config.flag("shared_expert_gate") && experts.shared)
    experts.shared_gate = Linear::replicated("mlp.shared_expert_gate", 1, model.hidden);
  if (const std::int64_t latent = config.count("moe_latent_size", kMostWidth); latent > 0) {
    experts.expert.hidden = latent;
    experts.to_latent = Linear::replicated("mlp.fc1_latent_proj", latent, model.hidden, bias);
    experts.from_latent = Linear::replicated("mlp.fc2_latent_proj", model.hidden, latent, bias);
  }
  return experts;
}

Network read_megatron_gpt(Config& config) {
  Decoder model(config);
  if (config["normalization"].choice({"RMSNorm", "LayerNorm"}) == 1) model.use_layer_norm("rms_norm_eps");
  model.use_activation("hidden_act", config.flag("gated_linear_unit"));
  const bool bias = config.flag("add_bias_linear"), latent = config.count("kv_lora_rank") > 0;
  LatentAttention::Config latent_attention;
  Attention::Config attention;
  if (latent) {
    latent_attention = read_latent_attention(model);
  } else {
    attention = read_attention(model, bias);
  }
  const std::size_t positions = config["position_embedding_type"].choice({"rope", "learned_absolute", "none"});
  if (positions != 0 && !latent) model.rope.reset();
  if (positions == 1) model.learned_positions = config["max_position_embeddings"].integer(1, kMostTokens);
  const bool sparse = config.count("num_experts") > 0;
  const Moe::Config experts = sparse ? read_experts(model, bias) : Moe::Config{};
  Mlp::Config mlp = model.mlp();
  mlp.bias = bias;
  const std::vector<Field> rotated = config["no_rope_layers"].items();
  const auto make = [&](std::int64_t window, bool routed, bool rotary) {
    attention.mask.window = window;
    attention.rotary = rotary && model.rope;
    Block block = model.block(latent ? share(LatentAttention(latent_attention)) : share(Attention(attention)),
                              routed && sparse ? share(Moe(experts)) : share(Mlp(mlp)));
    block.dropout = config.probability("hidden_dropout");
    return block;
  };
  return model.build(
      make, model.windows([](std::int64_t) { return true; }), model.routed([&](std::int64_t) { return sparse; }),
      model.each([&](std::int64_t i) { return i >= std::ssize(rotated) || rotated[i].integer(0, 1) == 1; }));
}

}  // namespace

void add_megatron_gpt(Families& all) {
  all.push_back(
      {{"megatron_gpt"},
       "vocab_size: 50257, hidden_size: 1024, intermediate_size: 4096, num_hidden_layers: 24, "
       "num_attention_heads: 16, max_position_embeddings: 1024, normalization: LayerNorm, rms_norm_eps: 1e-5, "
       "hidden_act: gelu, add_bias_linear: true, position_embedding_type: learned_absolute, "
       "tie_word_embeddings: true",
       read_megatron_gpt});
}

}  // namespace meshwright::nn
