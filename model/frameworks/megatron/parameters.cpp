#include "model/frameworks/megatron/parameters.h"

#include <algorithm>
#include <set>

#include "model/nn/modules/attention.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/embedding.h"
#include "model/nn/modules/head.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"

namespace meshwright {
namespace {

template <typename Part>
const Part* held(const std::optional<Part>& part) {
  return part ? &*part : nullptr;
}

class Namer {
 public:
  explicit Namer(const Layer& layer) {
    const nn::Module* root = layer.body->root.get();
    if (const auto* block = dynamic_cast<const nn::Block*>(root)) {
      add_mixer(block->mixer);
      add_feed_forward(block->feed_forward);
    } else if (const auto* embedding = dynamic_cast<const nn::Embedding*>(root)) {
      if (layer.kind == Layer::Kind::kEmbedding) add("embedding.word_embeddings.weight", {&embedding->table});
    } else if (const auto* positions = dynamic_cast<const nn::Positions*>(root)) {
      add("embedding.position_embeddings.weight", {&positions->table});
    } else if (const auto* norm = dynamic_cast<const nn::Norm*>(root)) {
      add_norm(norm, "decoder.final_layernorm.");
    } else if (const auto* head = dynamic_cast<const nn::LanguageHead*>(root)) {
      add_linear({&head->projection}, "output_layer.");
    } else if (const auto* score = dynamic_cast<const nn::ScoreHead*>(root)) {
      add_linear({&score->projection}, "output_layer.");
    }
    for (const Parameter* parameter : layer.body->parts.parameters) {
      if (!named_.contains(parameter))
        add(layer.is_block() ? parameter->name : layer.full_name(*parameter), {parameter}).foreign = true;
    }
  }

  std::vector<MegatronParameter> parameters;

 private:
  MegatronParameter& add(const std::string& name, std::vector<const Parameter*> parts) {
    named_.insert(parts.begin(), parts.end());
    const bool foreign = parts.front()->transposed || parts.front()->sharding.interleaved;
    return parameters.emplace_back(MegatronParameter{name, name, name, std::move(parts), 0, foreign});
  }

  /// `norm` may be null. The local names are `stem` unless they are given.
  void add_norm(const nn::Norm* norm, const std::string& stem, const std::string& local = "",
                const std::string& local_key = "") {
    if (norm == nullptr) return;
    for (const auto& [parameter, leaf] : {std::pair(held(norm->weight), "weight"), {held(norm->bias), "bias"}}) {
      if (parameter == nullptr) continue;
      MegatronParameter& added = add(stem + leaf, {parameter});
      if (!local.empty()) added.local_name = added.local_key = local + leaf;
      if (!local_key.empty()) added.local_key = local_key + leaf;
    }
  }

  void add_linear(const std::vector<const nn::Linear*>& linears, const std::string& stem) {
    std::vector<const Parameter*> weights, biases;
    for (const nn::Linear* linear : linears) {
      weights.push_back(&linear->weight);
      if (linear->bias) biases.push_back(&*linear->bias);
    }
    add(stem + "weight", weights);
    if (!biases.empty()) add(stem + "bias", biases);
  }

  static std::vector<const nn::Linear*> all_of(const std::vector<nn::Linear>& linears) {
    std::vector<const nn::Linear*> all;
    for (const nn::Linear& linear : linears) all.push_back(&linear);
    return all;
  }

  void add_mixer(const nn::Branch& branch) {
    const std::string stem = "self_attention.", folded = stem + "linear_qkv.layer_norm_";
    if (const auto* attention = dynamic_cast<const nn::Attention*>(branch.body.get())) {
      add_norm(held(branch.before), folded, "input_layernorm.", folded);
      add_qkv(*attention, stem + "linear_qkv.");
      add_norm(held(attention->query_norm), stem + "q_layernorm.");
      add_norm(held(attention->key_norm), stem + "k_layernorm.");
      add_linear({&attention->output}, stem + "linear_proj.");
    } else if (const auto* latent = dynamic_cast<const nn::LatentAttention*>(branch.body.get())) {
      add_norm(held(branch.before), "input_layernorm.");
      if (latent->query_down) add_linear({&*latent->query_down}, stem + "linear_q_down_proj.");
      add_norm(held(latent->query_norm), stem + "linear_q_up_proj.layer_norm_", stem + "q_layernorm.");
      add_linear({&latent->query_up}, stem + (latent->query_down ? "linear_q_up_proj." : "linear_q_proj."));
      add_linear({&latent->key_value_down}, stem + "linear_kv_down_proj.");
      add_norm(&latent->key_value_norm, stem + "linear_kv_up_proj.layer_norm_", stem + "kv_layernorm.");
      add_linear({&latent->key_value_up}, stem + "linear_kv_up_proj.");
      add_linear({&latent->output}, stem + "linear_proj.");
    }
  }

  void add_qkv(const nn::Attention& attention, const std::string& stem) {
    const nn::Attention::Config& config = attention.config;
    const std::size_t first = parameters.size();
    add_linear(all_of(attention.inputs), stem);
    const bool plain = !config.gated && !config.transposed && config.keys == nn::Attention::Keys::kOwn;
    for (MegatronParameter& added : std::span(parameters).subspan(first)) {
      // A checkpoint in which they take turns has Megatron's order already.
      added.foreign = !plain;
      if (plain && (!config.interleaved || config.key_value_heads == 1)) added.groups = config.key_value_heads;
    }
  }

  void add_mlp(const nn::Mlp& mlp, const std::string& stem) {
    add_linear(all_of(mlp.inputs), stem + "linear_fc1.");
    add_linear({&mlp.down}, stem + "linear_fc2.");
  }

  void add_feed_forward(const nn::Branch& branch) {
    const std::string folded = "mlp.linear_fc1.layer_norm_", apart = "pre_mlp_layernorm.";
    // Under MLA, Megatron's own layers save their norms under the names that they have.
    const bool latent = std::any_of(parameters.begin(), parameters.end(), [](const MegatronParameter& parameter) {
      return parameter.name.find("linear_kv_down_proj") != std::string::npos;
    });
    if (const auto* mlp = dynamic_cast<const nn::Mlp*>(branch.body.get())) {
      add_norm(held(branch.before), folded, apart, latent ? apart : folded);
      add_mlp(*mlp, "mlp.");
    } else if (const auto* moe = dynamic_cast<const nn::Moe*>(branch.body.get())) {
      add_norm(held(branch.before), apart, apart, latent ? apart : folded);
      add_experts(*moe);
    }
  }

  void add_experts(const nn::Moe& moe) {
    add_linear({&moe.router}, "mlp.router.");
    if (moe.config.correction_bias) add("mlp.router.expert_bias", {&*moe.config.correction_bias});
    std::vector<const Parameter*> inputs;
    for (const Parameter& input : moe.inputs) inputs.push_back(&input);
    add("mlp.experts.linear_fc1.weight", inputs);
    if (moe.input_bias) add("mlp.experts.linear_fc1.bias", {&*moe.input_bias});
    add("mlp.experts.linear_fc2.weight", {&moe.down});
    if (moe.down_bias) add("mlp.experts.linear_fc2.bias", {&*moe.down_bias});
    if (moe.shared) add_mlp(*moe.shared, "mlp.shared_experts.");
    if (moe.config.shared_gate) add("mlp.shared_experts.gate_weight", {&moe.config.shared_gate->weight});
  }

  std::set<const Parameter*> named_;
};

}  // namespace

std::vector<MegatronParameter> megatron_parameters(const Layer& layer) { return Namer(layer).parameters; }

std::vector<WeightBlock> rows_by_group(const ModelWeights& weights, std::size_t layer, const MegatronParameter& fused) {
  std::vector<WeightBlock> blocks;
  for (std::int64_t group = 0; group < fused.groups; ++group) {
    for (const Parameter* part : fused.parts) {
      std::int64_t start = 0;
      for (const TensorSharding::Section& section : part->sharding.sections) {
        const std::int64_t rows = section.size / fused.groups;
        blocks.push_back({weights.id_of(layer, *part), whole_region(part->shape)});
        blocks.back().region.front() = {{start + group * rows, rows}};
        start += section.size;
      }
    }
  }
  return blocks;
}

bool reads_local_layers(const Field& transformer_impl) {
  return transformer_impl && transformer_impl.choice({"transformer_engine", "local"}) == 1;
}

}  // namespace meshwright
