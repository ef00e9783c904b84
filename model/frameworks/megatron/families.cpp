#include "model/frameworks/megatron/families.h"

#include "model/base/text.h"
#include "model/frameworks/common/same_network.h"
#include "model/frameworks/megatron/model_flags.h"

namespace meshwright::exchange {
namespace {

/// The general config under a family's own keys. A key that the family has by another name is given as `theirs=ours`.
Value as_family(const Value& general, std::string_view type, std::string_view keys) {
  Value model = Value::map({{"model_type", type}});
  const std::string all = fmt::format(
      "num_hidden_layers hidden_size num_attention_heads intermediate_size vocab_size max_position_embeddings "
      "tie_word_embeddings initializer_range {}",
      keys);
  for (const std::string_view key : split(all, ' ')) {
    const Value& value = general[key.substr(key.find('=') + 1)];
    if (!value.is_null()) model.set(key.substr(0, key.find('=')), value);
  }
  return model;
}

/// A family of Hugging Face's says more to its reader than the general one, and its weights have known names.
Value in_best_known_family(Value general) {
  const std::string rotary = "rms_norm_eps rope_theta rope_scaling attention_dropout";
  const std::string llama = rotary + " num_key_value_heads head_dim";
  const std::string experts = " num_experts num_experts_per_tok norm_topk_prob router_aux_loss_coef mlp_only_layers";
  std::vector<Value> candidates = {
      as_family(general, "llama", llama + " attention_bias=add_bias_linear mlp_bias=add_bias_linear"),
      as_family(general, "mistral", llama + " sliding_window"),
      as_family(general, "qwen2", llama),
      as_family(general, "qwen3", llama),
      as_family(general, "mixtral", llama + " sliding_window intermediate_size=moe_intermediate_size" + experts),
      as_family(general, "qwen3_moe", llama + " moe_intermediate_size" + experts),
      as_family(general, "gpt2",
                "layer_norm_epsilon=rms_norm_eps attn_pdrop=attention_dropout resid_pdrop=hidden_dropout"),
      as_family(general, "deepseek_v3",
                rotary + experts +
                    " moe_intermediate_size q_lora_rank kv_lora_rank qk_nope_head_dim qk_rope_head_dim "
                    "v_head_dim scoring_func routed_scaling_factor n_group topk_group")};
  candidates.back().set("first_k_dense_replace", 0);
  candidates.back().set("n_shared_experts", general["shared_expert_intermediate_size"].integer() /
                                                std::max<std::int64_t>(1, general["moe_intermediate_size"].integer()));
  const Network network = read_network(Field(general, "model"));
  for (Value& candidate : candidates) {
    const bool gpt2 = candidate["model_type"].text() == "gpt2";
    if (gpt2 ? general["hidden_act"].text() != "gelu" : general["hidden_dropout"].number() > 0) continue;
    try {
      if (same_network(read_network(Field(candidate)), network)) return std::move(candidate);
    } catch (const InputError&) {
      continue;  // the family lacks one of the keys
    }
  }
  return general;
}

void read_sizes(Settings& flags, std::initializer_list<std::tuple<const char*, const char*, int>> sizes, Value& model) {
  for (const auto& [key, flag, usual] : sizes)
    model.set(key, usual > 0 ? flags[flag].integer_or(usual, 1) : flags[flag].integer(1));
}

Value with_sparse_attention(Value model, const Field& variant, Settings& flags) {
  if (model["model_type"].text() != "deepseek_v3")
    variant.fail("we have it only in DeepSeek-V3's network; give model=config.json");
  model.set("model_type", "deepseek_v32");
  read_sizes(flags,
             {{"index_n_heads", "--dsa-indexer-n-heads", 0},
              {"index_head_dim", "--dsa-indexer-head-dim", 0},
              {"index_topk", "--dsa-indexer-topk", 0},
              {"index_topk_freq", "--dsa-indexer-topk-freq", 1}},
             model);
  model.set("index_skip_topk_offset", std::max<std::int64_t>(1, flags["--dsa-indexer-skip-topk-offset"].integer_or(0)));
  return model;
}

Value with_linear_attention(const Value& general, const Field& variant, Settings& flags) {
  const std::string dense = "rms_norm_eps rope_theta rope_scaling attention_dropout num_key_value_heads head_dim";
  Value model = !general.contains("num_experts")
                    ? as_family(general, "qwen3_5_text", dense)
                    : as_family(general, "qwen3_next",
                                dense +
                                    " num_experts num_experts_per_tok norm_topk_prob router_aux_loss_coef "
                                    "mlp_only_layers moe_intermediate_size shared_expert_intermediate_size");
  model.set("full_attention_interval", 1);
  if (!same_network(read_network(Field(model, "model")), read_network(Field(general, "model"))))
    variant.fail("we have it only in the networks of Qwen3-Next and Qwen3.5; give model=config.json");
  model.erase("full_attention_interval");
  Value types = Value::list();
  for (const char mark : read_marks(flags["--linear-attention-freq"], model["num_hidden_layers"].integer(),
                                    [](std::int64_t i, std::int64_t period) { return (i + 1) % period != 0; }))
    types.push(mark == '1' ? "linear_attention" : "full_attention");
  model.set("layer_types", types);
  read_sizes(flags,
             {{"linear_conv_kernel_dim", "--linear-conv-kernel-dim", 4},
              {"linear_key_head_dim", "--linear-key-head-dim", 128},
              {"linear_value_head_dim", "--linear-value-head-dim", 128},
              {"linear_num_key_heads", "--linear-num-key-heads", 16},
              {"linear_num_value_heads", "--linear-num-value-heads", 32}},
             model);
  return model;
}

}  // namespace

Value in_family(Value general, Settings& flags) {
  const Field variant = flags["--experimental-attention-variant"];
  if (!variant) return in_best_known_family(std::move(general));
  if (variant.choice({"dsa", "gdn", "gated_delta_net"}) > 0) return with_linear_attention(general, variant, flags);
  return with_sparse_attention(in_best_known_family(std::move(general)), variant, flags);
}

Value as_hybrid(const Value& general, const std::string& pattern, Settings& flags) {
  const bool experts = pattern.find('E') != std::string::npos;
  bool known = general["normalization"].text() == "RMSNorm" && general["position_embedding_type"].text() == "none" &&
               !flags["--experimental-attention-variant"];
  for (const char* key : {"gated_linear_unit", "add_bias_linear", "add_qkv_bias", "qk_layernorm", "qk_l2_norm",
                          "attention_output_gate", "attention_sinks", "shared_expert_gate"})
    known = known && !Field(general)[key].flag_or(false);
  known = known && !general.contains("sliding_window") && !general.contains("kv_lora_rank") &&
          (!experts || (general.contains("shared_expert_intermediate_size") && general["expert_bias"].flag() &&
                        general["scoring_func"].text() == "sigmoid"));
  if (!known) {
    flags[flags.mentions("--hybrid-layer-pattern") ? "--hybrid-layer-pattern" : "--hybrid-override-pattern"].fail(
        "we have it only with Nemotron-H's norms, attention, MLPs and experts; give model=config.json");
  }
  std::string keys =
      "layer_norm_epsilon=rms_norm_eps mlp_hidden_act=hidden_act attention_dropout num_key_value_heads head_dim";
  if (experts) {
    keys +=
        " num_experts num_experts_per_tok moe_intermediate_size moe_latent_size routed_scaling_factor n_group "
        "topk_group moe_shared_expert_intermediate_size=shared_expert_intermediate_size";
  }
  Value model = as_family(general, "nemotron_h", keys);
  model.set("hybrid_override_pattern", pattern);
  read_sizes(flags,
             {{"ssm_state_size", "--mamba-state-dim", 128},
              {"mamba_head_dim", "--mamba-head-dim", 64},
              {"n_groups", "--mamba-num-groups", 8}},
             model);
  const std::int64_t usual_heads = 2 * model["hidden_size"].integer() / model["mamba_head_dim"].integer();
  model.set("mamba_num_heads", flags["--mamba-num-heads"].integer_or(usual_heads, 1));
  return model;
}

}  // namespace meshwright::exchange
