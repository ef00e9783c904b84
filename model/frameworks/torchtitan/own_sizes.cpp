#include "model/frameworks/torchtitan/own_sizes.h"

#include "model/frameworks/common/same_network.h"
#include "model/nn/modules/attention.h"
#include "model/nn/modules/moe.h"
#include "model/nn/modules/rotary.h"

namespace meshwright::exchange::torchtitan {
namespace {

constexpr std::pair<std::string_view, std::string_view> kConfigKeys[] = {{"n_layers", "num_hidden_layers"},
                                                                         {"dim", "hidden_size"},
                                                                         {"n_heads", "num_attention_heads"},
                                                                         {"n_kv_heads", "num_key_value_heads"},
                                                                         {"head_dim", "head_dim"},
                                                                         {"hidden_dim", "intermediate_size"},
                                                                         {"moe_hidden_dim", "moe_intermediate_size"},
                                                                         {"num_experts", "num_experts"},
                                                                         {"top_k", "num_experts_per_tok"},
                                                                         {"vocab_size", "vocab_size"},
                                                                         {"enable_weight_tying", "tie_word_embeddings"},
                                                                         {"theta", "rope_theta"}};

}  // namespace

std::optional<OwnSizes> own_sizes_of(const Network& network) try {
  const auto* attention = network.find<nn::Attention>();
  const auto* rotary = network.find<nn::Rotary>();
  const auto* experts = network.find<nn::Moe>();
  const auto* mlp = network.find<nn::Mlp>();
  if (attention == nullptr || rotary == nullptr || (experts == nullptr && mlp == nullptr)) return std::nullopt;
  OwnSizes sizes{attention->query_norm ? "qwen3" : "llama3",
                 Value::map({{"n_layers", network.blocks()},
                             {"dim", network.hidden},
                             {"n_heads", attention->config.heads},
                             {"n_kv_heads", attention->config.key_value_heads}}),
                 Value::map({{"vocab_size", network.vocabulary},
                             {"enable_weight_tying", network.tied()},
                             {"theta", rotary->rope.theta}})};
  if (sizes.name == "qwen3") sizes.layers.set("head_dim", attention->config.head_dim);
  if (experts == nullptr) {
    sizes.layers.set("hidden_dim", mlp->config.width);
  } else {
    if (sizes.name != "qwen3") return std::nullopt;
    sizes.layers.set("moe_hidden_dim", experts->config.expert.width);
    sizes.layers.set("num_experts", experts->config.routing.experts);
    sizes.layers.set("top_k", experts->config.routing.per_token);
  }
  const Value model = model_of(sizes);
  return same_network(read_network(Field(model)), network) ? std::optional(sizes) : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;  // its sizes make no such model
}

Value model_of(const OwnSizes& sizes) {
  const bool llama = sizes.name == "llama3", experts = sizes.layers.contains("num_experts");
  Value model = Value::map({{"model_type", llama ? "llama" : experts ? "qwen3_moe" : "qwen3"}});
  for (const auto& [theirs, ours] : kConfigKeys) {
    for (const Value* given : {&sizes.layers, &sizes.others}) {
      if (given->contains(theirs)) model.set(ours, (*given)[theirs]);
    }
  }
  model.set("rms_norm_eps", llama ? 1e-5 : 1e-6);
  if (experts) model.set("norm_topk_prob", true);
  return model;
}

}  // namespace meshwright::exchange::torchtitan
