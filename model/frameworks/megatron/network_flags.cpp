#include <algorithm>
#include <cmath>

#include "model/base/text.h"
#include "model/frameworks/common/same_network.h"
#include "model/frameworks/megatron/flags.h"
#include "model/frameworks/megatron/model_flags.h"
#include "model/nn/modules/attention.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"
#include "model/nn/modules/rotary.h"

namespace meshwright::exchange {
namespace {

class NetworkFlags {
 public:
  NetworkFlags(Handover& layout, FlagList& flags) : layout_(layout), flags_(flags), network_(*layout.job.network) {}

  void write() {
    add_sizes();
    add_attention();
    add_positions();
    if (const auto* experts = network_.find<nn::Moe>()) add_experts(experts->config);
  }

 private:
  /// A list with a 1 for each block that passes the test, as Megatron's patterns are written.
  template <typename Test>
  std::string pattern(const Test& test) const {
    std::vector<std::string> marks;
    for (const Layer& layer : network_.layers) {
      if (layer.kind == Layer::Kind::kBlock) marks.emplace_back(test(layer) ? "1" : "0");
    }
    return "[" + join(marks, ",") + "]";
  }

  /// Its fused kernel for a bias and an activation knows GELU after a bias, SwiGLU and gpt-oss's.
  void add_activation(const nn::Mlp::Config& mlp) {
    const nn::Activation& activation = mlp.activation;
    const bool gelu = !activation.gated && activation.name.starts_with("gelu");
    const bool squared = !activation.gated && activation.name == "relu2", clamped = network_.type == "gpt_oss";
    const bool quick = clamped || (activation.gated && activation.name == "quick_gelu");
    layout_.refuse_if(!gelu && !squared && !quick && !activation.is_swiglu(), "model",
                      fmt::format("it has no flag for the activation {}", activation.name));
    flags_.add_if(activation.is_swiglu() && !quick, "swiglu");
    flags_.add_if(squared, "squared-relu");
    flags_.add_if(quick, "quick-geglu");
    flags_.add_if(squared || (gelu && !mlp.bias), "no-bias-gelu-fusion");
    if (!clamped) return;
    flags_.add("glu-linear-offset", 1);
    flags_.add("activation-func-clamp-value", Field(network_.config)["swiglu_limit"].number_or(7));
  }

  void add_sizes() {
    const auto dense = std::ranges::find_if(network_.layers, [](const Layer& layer) {
      return layer.is_block() && layer.find<nn::Moe>() == nullptr && layer.find<nn::Mlp>() != nullptr;
    });
    const nn::Mlp::Config& mlp =
        dense != network_.layers.end() ? dense->find<nn::Mlp>()->config : network_.find<nn::Moe>()->config.expert;
    const nn::NormStyle& norm = network_.find<nn::Norm>()->style;
    const auto* attention = network_.find<nn::Attention>();
    flags_.add("num-layers", network_.blocks());
    flags_.add("hidden-size", network_.hidden);
    flags_.add("ffn-hidden-size", mlp.width);
    flags_.add("vocab-size", network_.vocabulary);
    flags_.add_if(!network_.tied(), "untie-embeddings-and-output-weights");
    flags_.add("normalization", norm.centred ? "LayerNorm" : "RMSNorm");
    flags_.add("norm-epsilon", norm.epsilon);
    flags_.add("init-method-std", network_.initializer_range);
    add_activation(mlp);
    flags_.add_if(!mlp.bias, "disable-bias-linear");
    flags_.add_if(attention != nullptr && attention->config.bias && !mlp.bias, "add-qkv-bias");
    flags_.add("attention-dropout", network_.find<nn::AttentionCore>()->dropout);
    flags_.add("hidden-dropout", network_.find<nn::Block>()->dropout);
  }

  void add_attention() {
    const nn::AttentionCore& core = *network_.find<nn::AttentionCore>();
    flags_.add("num-attention-heads", core.heads);
    if (const auto* latent = network_.find<nn::LatentAttention>()) {
      flags_.add_if(true, "qk-layernorm");
      flags_.add_if(true, "multi-latent-attention");
      if (latent->query_down) flags_.add("q-lora-rank", latent->config.query_rank);
      flags_.add("kv-lora-rank", latent->config.key_value_rank);
      flags_.add("qk-head-dim", latent->config.plain_dim);
      flags_.add("qk-pos-emb-head-dim", latent->config.rope_dim);
      flags_.add("v-head-dim", core.value_dim);
      return;
    }
    const nn::Attention& attention = *network_.find<nn::Attention>();
    if (attention.query_norm) flags_.add_if(true, attention.query_norm->weight ? "qk-layernorm" : "qk-l2-norm");
    flags_.add_if(attention.config.gated, "attention-output-gate");
    if (core.sinks) flags_.add("softmax-type", "learnable");
    flags_.add("kv-channels", core.head_dim);
    flags_.add_if(core.key_value_heads != core.heads, "group-query-attention");
    if (core.key_value_heads != core.heads) flags_.add("num-query-groups", core.key_value_heads);
    const auto window_of = [](const Layer& layer) {
      const auto* own = layer.find<nn::AttentionCore>();
      return own != nullptr ? own->mask.window : 0;
    };
    std::int64_t window = 0;
    for (const Layer& layer : network_.layers) window = std::max(window, window_of(layer));
    if (window == 0) return;
    flags_.add("window-size", fmt::format("{},0", window - 1));  // positions before and after a query's own
    const std::string sliding = pattern(window_of);
    if (sliding.find('0') != std::string::npos) flags_.add("window-attn-skip-freq", sliding);
  }

  void add_scaling(const nn::Rope& rope) {
    if (network_.find<nn::LatentAttention>() != nullptr && (rope.scaling == "yarn" || rope.scaling == "default")) {
      flags_.add("rope-type", rope.scaling == "yarn" ? "yarn" : "rope");
      if (rope.scaling != "yarn") return flags_.add_if(true, "no-rope-fusion");
      flags_.add("rotary-scaling-factor", rope.factor);
      flags_.add("mscale", rope.mscale > 0 ? rope.mscale : 1);
      flags_.add("mscale-all-dim", rope.mscale_all_dim);
    } else if (rope.scaling == "yarn") {
      flags_.add("rotary-scaling-factor", rope.factor);
      flags_.add("yarn-original-max-position-embeddings",
                 rope.original_positions > 0 ? rope.original_positions : rope.positions);
      flags_.add("yarn-beta-fast", rope.beta_fast);
      flags_.add("yarn-beta-slow", rope.beta_slow);
      flags_.add_if(!rope.truncate, "no-yarn-correction-range-round-to-int");
    } else if (rope.scaling == "llama3") {
      flags_.add_if(true, "use-rope-scaling");
      flags_.add("rope-scaling-factor", rope.factor);
    } else {
      layout_.refuse_if(rope.scaling != "default", "model.rope_scaling", "it has flags for llama3 and YaRN alone");
    }
  }

  void add_positions() {
    const auto* rotary = network_.find<nn::Rotary>();
    const auto* attention = network_.find<nn::Attention>();
    const bool learned = std::ranges::count(network_.layers, Layer::Kind::kPositions, &Layer::kind) > 0;
    layout_.refuse_if(learned && layout_.job.batch.seq > network_.positions, "batch.seq",
                      "the model has learned fewer positions");
    flags_.add("max-position-embeddings", std::max(network_.positions, layout_.job.batch.seq));
    if (rotary == nullptr) return flags_.add("position-embedding-type", learned ? "learned_absolute" : "none");
    const nn::Rope& rope = rotary->rope;
    flags_.add("position-embedding-type", rope.scaling == "yarn" && attention != nullptr ? "yarn" : "rope");
    layout_.refuse_if(rope.theta != std::floor(rope.theta), "model.rope_theta", "it takes whole numbers");
    flags_.add("rotary-base", fmt::format("{:.0f}", rope.theta));
    add_scaling(rope);
    if (attention == nullptr) return;
    if (const double share = Field(network_.config)["partial_rotary_factor"].number_or(1); share != 1)
      flags_.add("rotary-percent", share);
    const std::string plain = pattern([](const Layer& layer) {
      return layer.find<nn::Attention>() != nullptr && !layer.find<nn::Attention>()->config.rotary;
    });
    if (plain.find('1') != std::string::npos) flags_.add("no-rope-freq", plain);
  }

  void add_experts(const nn::Moe::Config& config) {
    const nn::Routing& routing = config.routing;
    flags_.add("num-experts", routing.experts);
    flags_.add("moe-router-topk", routing.per_token);
    flags_.add("moe-ffn-hidden-size", config.expert.width);
    if (config.shared) flags_.add("moe-shared-expert-intermediate-size", config.shared->width);
    flags_.add_if(config.shared_gate.has_value(), "moe-shared-expert-gate");
    if (config.to_latent) flags_.add("moe-latent-size", config.expert.hidden);
    const std::string routed = pattern([](const Layer& layer) { return layer.find<nn::Moe>() != nullptr; });
    if (routed.find('0') != std::string::npos) flags_.add("moe-layer-freq", routed);
    if (routing.sigmoid) flags_.add("moe-router-score-function", "sigmoid");
    flags_.add_if(config.correction_bias.has_value(), "moe-router-enable-expert-bias");
    if (routing.groups > 1) {
      flags_.add("moe-router-num-groups", routing.groups);
      flags_.add("moe-router-group-topk", routing.groups_per_token);
    }
    flags_.add_if(!routing.normalize && !routing.sigmoid, "moe-router-pre-softmax");
    if (routing.scale != 1) flags_.add("moe-router-topk-scaling-factor", routing.scale);
  }

  Handover& layout_;
  FlagList& flags_;
  const Network& network_;
};

/// Reading the flags back shows whether they say all there is to say.
bool builds(const FlagList& flags, const Network& network) {
  Settings written({});
  for (const auto& [name, value] : flags.all()) written.add(name, value, name, 0);
  std::vector<std::string> notes;
  try {
    const Value model = read_megatron_model(written, notes);
    return same_network(read_network(Field(model)), network);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void add_network_flags(Handover& layout, FlagList& flags) {
  const Network& network = *layout.job.network;
  if (!network.is_language_model())
    return layout.refuse_if(true, "model", "a network given layer by layer has no flags");
  const bool plain = network.find<nn::AttentionCore>() != nullptr && network.find<nn::Norm>() != nullptr &&
                     (network.find<nn::Attention>() != nullptr || network.find<nn::LatentAttention>() != nullptr) &&
                     (network.find<nn::Mlp>() != nullptr || network.find<nn::Moe>() != nullptr);
  const std::size_t refused = layout.refusals.size();
  if (plain) NetworkFlags(layout, flags).write();
  if (layout.refusals.size() > refused) return;
  layout.refuse_if(!plain || !builds(flags, network), "model",
                   fmt::format("we know no flags of pretrain_gpt.py that build this {} network", network.type));
  const auto* experts = network.find<nn::Moe>();
  if (experts == nullptr || experts->config.routing.per_token > 1 || experts->config.routing.sigmoid ||
      !experts->config.routing.normalize)
    return;
  flags.add_if(true, "moe-router-pre-softmax");
  layout.notes.emplace_back(
      "With one expert a token, its softmax comes before the choice, or the router could not learn.");
}

}  // namespace meshwright::exchange
