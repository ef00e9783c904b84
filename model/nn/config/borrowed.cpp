#include "model/nn/config/borrowed.h"

#include <cmath>

namespace meshwright::nn {

LatentAttention::Config read_latent_attention(Decoder& model) {
  Config& config = model.config;
  LatentAttention::Config read{.hidden = model.hidden,
                               .heads = config.heads("num_attention_heads"),
                               .query_rank = config.count("q_lora_rank", kMostWidth),
                               .key_value_rank = config.width("kv_lora_rank"),
                               .plain_dim = config.heads("qk_nope_head_dim"),
                               .rope_dim = config["qk_rope_head_dim"].integer(0, kMostHeads),
                               .value_dim = config.heads("v_head_dim"),
                               .bias = config.flag("attention_bias"),
                               .dropout = config.probability("attention_dropout"),
                               .interleaved_rope = config["rope_interleave"].flag_or(true)};
  config.accept({"num_key_value_heads", "head_dim", "qk_head_dim"});  // they follow from the above
  model.read_rope(read.rope_dim);
  if (const std::optional<Rope>& rope = model.rope; rope && rope->scaling != "default" && rope->factor > 1)
    read.scale_factor = std::pow(0.1 * rope->mscale_all_dim * std::log(rope->factor) + 1, 2);
  return read;
}

Moe::Config read_grouped_experts(Decoder& model, bool sigmoid) {
  Config& config = model.config;
  Moe::Config read = model.experts();
  Routing& routing = read.routing;
  routing.sigmoid = word_of(config["scoring_func"], sigmoid ? "sigmoid" : "softmax") == "sigmoid";
  routing.scale = config["routed_scaling_factor"].number_or(1);
  routing.group_top = sigmoid ? 2 : 1;
  const Field groups = config["n_group"], kept = config["topk_group"];
  if (word_of(config["topk_method"]) != "greedy") {
    routing.groups = groups.integer_or(1, 1, kMostExperts);
    routing.groups_per_token = kept.integer_or(routing.groups, 1, kMostExperts);
  }
  const bool possible = routing.experts % routing.groups == 0 && routing.groups_per_token <= routing.groups &&
                        routing.experts / routing.groups * routing.groups_per_token >= routing.per_token;
  if (!possible) {
    if (config.gives("n_group")) {
      config.note(fmt::format("{} of {} experts cannot be chosen from {} of {} equal groups, so groups are left out.",
                              routing.per_token, routing.experts, routing.groups_per_token, routing.groups));
    }
    routing.groups = routing.groups_per_token = 1;
    for (const std::string_view key : {"n_group", "topk_group"}) config.settle(key, 1);
  }
  config.expect("moe_layer_freq", 1);
  if (sigmoid) read.correction_bias = correction_bias("mlp.gate", routing);
  if (const std::int64_t shared = config.count("n_shared_experts", 64); shared > 0) {
    read.shared = model.mlp(shared * read.expert.width);
    read.shared->name = "mlp.shared_experts";
  }
  return read;
}

PerBlock after_dense_blocks(Decoder& model) {
  const std::int64_t first = model.config.count("first_k_dense_replace");
  return model.routed([&](std::int64_t i) { return i >= first; });
}

Moe::Config read_experts_with_gated_share(Decoder& model) {
  Moe::Config read = model.experts();
  read.shared = model.mlp("shared_expert_intermediate_size");
  read.shared->name = "mlp.shared_expert";
  read.shared_gate = Linear::replicated("mlp.shared_expert_gate", 1, model.hidden);
  return read;
}

PerBlock sparse_blocks(Decoder& model) {
  const std::int64_t step = model.config["decoder_sparse_step"].integer_or(1, 1);
  return model.routed([&](std::int64_t i) { return (i + 1) % step == 0; });
}

Moe::Config with_mixtral_names(Moe::Config experts) {
  Mlp::Config& one = experts.expert;
  experts.router_name = "block_sparse_moe.gate";
  std::tie(one.name, one.gate_name, one.up_name, one.down_name) =
      std::tuple("block_sparse_moe.experts", "w1", "w3", "w2");
  return experts;
}

Moe::Config with_stacked_experts(Moe::Config experts, Moe::Storage storage) {
  experts.storage = storage;
  experts.expert.up_name = "gate_up_proj";
  return experts;
}

Parameter correction_bias(const std::string& module, const Routing& routing) {
  return {.name = module + ".e_score_correction_bias",
          .use = Parameter::Use::kBias,
          .shape = {routing.experts},
          .frozen = true,
          .buffer = true};
}

Attention::Config with_neox_names(Attention::Config attention) {
  std::tie(attention.name, attention.fused_name, attention.output_name) =
      std::tuple("attention", "query_key_value", "dense");
  attention.interleaved = true;
  return attention;
}

Mlp::Config with_neox_names(Mlp::Config mlp) {
  std::tie(mlp.up_name, mlp.down_name) = std::tuple("dense_h_to_4h", "dense_4h_to_h");
  return mlp;
}

Block sandwiched_block(const Decoder& model, ModulePtr mixer, ModulePtr feed_forward) {
  return {{model.norm("input_layernorm"), std::move(mixer), model.norm("post_attention_layernorm")},
          {model.norm("pre_feedforward_layernorm"), std::move(feed_forward), model.norm("post_feedforward_layernorm")}};
}

PerBlock rotary_blocks(Decoder& model) {
  const std::int64_t period = model.config["no_rope_layer_interval"].integer_or(4, 1);
  return model.listed("no_rope_layers", "1", "0", [&](std::int64_t i) { return (i + 1) % period != 0; });
}

}  // namespace meshwright::nn
