#include "model/nn/config/borrowed.h"
#include "model/nn/modules/recurrent.h"

namespace meshwright::nn {
namespace {

/// A letter for each block: M for Mamba, * for attention, - for an MLP and E for experts.
std::string read_pattern(Config& config) {
  const Field list = config.either({"layers_block_type", "layer_types"}), letters = config["hybrid_override_pattern"];
  std::string pattern;
  if (list && !config.is_typed("hybrid_override_pattern")) {
    for (const Field& word : list.items())
      pattern += "MM**-E"[word.choice({"mamba", "linear_attention", "attention", "full_attention", "mlp", "moe"})];
  } else {
    pattern = letters.text();
    if (pattern.find_first_not_of("M*-E") != std::string::npos)
      letters.fail("expected a letter of M*-E for each block");
  }
  if (pattern.empty() || std::ssize(pattern) > kMostLayers)
    (list ? list : letters).fail("give 1 to {} blocks", kMostLayers);
  // In a file the pattern decides. A count that the user typed cuts it short, or repeats it.
  const std::int64_t count = config["num_hidden_layers"].integer_or(1, 1, kMostLayers);
  if (!config.is_typed("num_hidden_layers")) return pattern;
  while (std::ssize(pattern) < count) pattern += pattern;
  return pattern.substr(0, count);
}

Mamba2::Config read_mamba(Config& config, std::int64_t hidden) {
  const Field groups = config.either({"n_groups", "mamba_n_groups"});
  const Mamba2::Config mamba{hidden,
                             config.heads("mamba_num_heads"),
                             config.heads("mamba_head_dim"),
                             config.heads("ssm_state_size"),
                             groups.integer(1, kMostHeads),
                             config.either({"conv_kernel", "mamba_d_conv"}).integer(1, kMostHeads),
                             config.either({"chunk_size", "mamba_chunk_size"}).integer(1, kMostHeads),
                             config.flag("use_bias"),
                             config.either({"use_conv_bias", "mamba_conv_bias"}).flag_or(true)};
  if (mamba.heads % mamba.groups != 0) groups.fail("must divide the {} mamba_num_heads", mamba.heads);
  return mamba;
}

Moe::Config read_experts(Decoder& model, const Mlp::Config& dense) {
  Moe::Config experts = read_grouped_experts(model);
  std::tie(experts.expert.name, experts.router_name) = std::tuple("mixer.experts", "mixer.gate");
  experts.correction_bias = correction_bias("mixer.gate", experts.routing);
  experts.shared = dense;
  experts.shared->width = model.config.width("moe_shared_expert_intermediate_size");
  experts.shared->name = "mixer.shared_experts";
  if (const std::int64_t latent = model.config.count("moe_latent_size", kMostWidth); latent > 0) {
    experts.expert.hidden = latent;
    experts.to_latent = Linear::replicated("mixer.fc1_latent_proj", latent, model.hidden, dense.bias);
    experts.from_latent = Linear::replicated("mixer.fc2_latent_proj", model.hidden, latent, dense.bias);
  }
  return experts;
}

/// Each block has one part alone, and attention has no position embedding.
Network read_nemotron_h(Config& config) {
  const std::string pattern = read_pattern(config);
  Decoder model(config, config.width("hidden_size"), std::ssize(pattern));
  model.use_rms_norm("layer_norm_epsilon");
  model.use_activation("mlp_hidden_act", /*gated=*/false);
  model.names = {"backbone.embeddings", "", "backbone.layers", "backbone.norm_f"};
  config.accept({"expand", "mamba_hidden_act", "use_mamba_kernels", "time_step_min", "time_step_max", "time_step_limit",
                 "time_step_floor", "time_step_rank", "rescale_prenorm_residual", "norm_eps", "rms_norm_eps",
                 "rope_theta", "partial_rotary_factor", "moe_shared_expert_overlap", "mtp_layers_block_type",
                 "mtp_hybrid_override_pattern"});
  Attention::Config attention = model.attention_sizes(config["num_attention_heads"], config["num_key_value_heads"],
                                                      config.either({"head_dim", "attention_head_dim"}));
  attention.name = "mixer";
  attention.dropout = config.probability("attention_dropout");
  Mlp::Config mlp = model.mlp();
  std::tie(mlp.name, mlp.bias) = std::tuple("mixer", config.flag("mlp_bias"));
  const Mamba2::Config mamba = read_mamba(config, model.hidden);
  if (pattern.find('E') == std::string::npos) {
    config.accept(
        {"n_routed_experts", "n_shared_experts", "routed_scaling_factor", "n_group", "topk_group", "norm_topk_prob"});
  }
  const auto block = [&](std::int64_t letter) {
    if (letter == 'M' || letter == '*')
      return Block({model.norm("norm"), letter == 'M' ? share(Mamba2(mamba)) : share(Attention(attention))}, {});
    return Block({}, {model.norm("norm"), letter == 'E' ? share(Moe(read_experts(model, mlp))) : share(Mlp(mlp))});
  };
  return model.build(block, pattern);
}

}  // namespace

void add_nemotron_h(Families& all) {
  all.push_back({{"nemotron_h"},
                 "vocab_size: 131072, hidden_size: 4096, intermediate_size: 21504, hybrid_override_pattern: 'ME*-', "
                 "num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, mlp_hidden_act: relu2, "
                 "mamba_num_heads: 128, mamba_head_dim: 64, ssm_state_size: 128, n_groups: 8, conv_kernel: 4, "
                 "chunk_size: 128, num_experts: 8, num_experts_per_tok: 2, moe_intermediate_size: 7688, "
                 "moe_shared_expert_intermediate_size: 7688, layer_norm_epsilon: 1e-5",
                 read_nemotron_h});
}

}  // namespace meshwright::nn
