#include "model/frameworks/common/arranger.h"
#include "model/frameworks/common/llama_like.h"

// Megatron Core's GPTModel with Transformer Engine layers and grouped experts, as one rank's state_dict has it.
namespace meshwright::reshard {
namespace {

constexpr std::int64_t kVocabularyUnit = 128;  // times tp: the default of make_vocab_size_divisible_by

/// Ranks run through tp, then cp, dp and pp; for experts, through etp, then ep and their copies.
class MegatronRank {
 public:
  MegatronRank(Arranger& arranger, const Degrees& degrees, int position)
      : arranger_(arranger),
        network_(arranger.weights.network),
        degrees_(degrees),
        position_(position),
        tp_{position % degrees.tp, degrees.tp} {}

  void add_all() {
    const int stage = position_ / (degrees_.ranks() / degrees_.pp);
    const bool last = stage + 1 == degrees_.pp;
    const std::int64_t each = network_.blocks() / degrees_.pp, unit = kVocabularyUnit * degrees_.tp;
    std::int64_t block = 0;
    for (std::size_t index = 0; index < arranger_.weights.network.layers.size(); ++index) {
      const Layer& layer = arranger_.weights.network.layers[index];
      const TensorId first = arranger_.weights.first_of_layer[index];
      if (layer.kind == Layer::Kind::kEmbedding && stage == 0) {
        arranger_.add_vocabulary(position_, "embedding.word_embeddings.weight", first, unit, tp_);
      } else if (layer.kind == Layer::Kind::kBlock && block++ / each == stage) {
        add_block(index, fmt::format("decoder.layers.{}.", (block - 1) % each));
      } else if (layer.kind == Layer::Kind::kNorm && last) {
        for (const Parameter& parameter : layer.parameters) {
          arranger_.add(position_, "decoder.final_layernorm." + parameter.name,
                        {arranger_.share(index, parameter, tp_)});
        }
      } else if (layer.kind == Layer::Kind::kHead && last && (!network_.tied() || stage > 0)) {
        arranger_.add_vocabulary(position_, "output_layer.weight", network_.tied() ? 0 : first, unit, tp_);
      }
    }
  }

 private:
  /// Transformer Engine folds a norm into the linear layer that follows it.
  void add_block(std::size_t index, const std::string& prefix) {
    layer_ = index;
    const Layer& layer = network_.layers[index];
    const nn::Block& block = *layer.find<nn::Block>();
    const std::string mixer = prefix + "self_attention.";
    if (const auto* latent = layer.find<nn::LatentAttention>()) {
      add_norm(prefix + "input_layernorm.", block.mixer.before);
      if (latent->query_down) add_linear(mixer + "linear_q_down_proj.", {*latent->query_down});
      add_norm(mixer + "linear_q_up_proj.layer_norm_", latent->query_norm);
      add_linear(mixer + (latent->query_down ? "linear_q_up_proj." : "linear_q_proj."), {latent->query_up});
      add_linear(mixer + "linear_kv_down_proj.", {latent->key_value_down});
      add_norm(mixer + "linear_kv_up_proj.layer_norm_", latent->key_value_norm);
      add_linear(mixer + "linear_kv_up_proj.", {latent->key_value_up});
      add_linear(mixer + "linear_proj.", {latent->output});
    } else {
      const nn::Attention& attention = *layer.find<nn::Attention>();
      add_norm(mixer + "linear_qkv.layer_norm_", block.mixer.before);
      add_linear(mixer + "linear_qkv.", attention.inputs, attention.config.key_value_heads);
      add_norm(mixer + "q_layernorm.", attention.query_norm);
      add_norm(mixer + "k_layernorm.", attention.key_norm);
      add_linear(mixer + "linear_proj.", {attention.output});
    }
    const auto* experts = layer.find<nn::Moe>();
    add_norm(prefix + (experts != nullptr ? "pre_mlp_layernorm." : "mlp.linear_fc1.layer_norm_"),
             block.feed_forward.before);
    if (experts != nullptr) {
      add_linear(prefix + "mlp.router.", {experts->router});
      add_experts(prefix + "mlp.experts.linear_fc1.weight", experts->inputs);
      add_experts(prefix + "mlp.experts.linear_fc2.weight", {experts->down});
    }
    if (const auto* mlp = layer.find<nn::Mlp>()) {
      const std::string stem = prefix + (experts != nullptr ? "mlp.shared_experts." : "mlp.");
      add_linear(stem + "linear_fc1.", mlp->inputs);
      add_linear(stem + "linear_fc2.", {mlp->down});
    }
  }

  void add_norm(const std::string& stem, const std::optional<nn::Norm>& norm) {
    if (norm && norm->weight) arranger_.add(position_, stem + "weight", {arranger_.share(layer_, *norm->weight, tp_)});
    if (norm && norm->bias) arranger_.add(position_, stem + "bias", {arranger_.share(layer_, *norm->bias, tp_)});
  }

  /// The parts take turns in so many groups: the query heads that use a key-value head, then its key, then its value.
  void add_linear(const std::string& stem, const std::vector<nn::Linear>& parts, std::int64_t groups = 0) {
    if (groups == 0) groups = tp_.parts;
    const Interval own = split_piece(groups, tp_.parts, tp_.index);
    std::vector<Block> weights, biases;
    for (std::int64_t group = own.start; group < own.end(); ++group) {
      for (const nn::Linear& part : parts) {
        weights.push_back(arranger_.share(layer_, part.weight, {group, groups}));
        if (part.bias) biases.push_back(arranger_.share(layer_, *part.bias, {group, groups}));
      }
    }
    arranger_.add(position_, stem + "weight", weights);
    arranger_.add(position_, stem + "bias", biases);
  }

  void add_experts(const std::string& name, const std::vector<Parameter>& parts) {
    const Fraction etp{position_ % degrees_.etp, degrees_.etp};
    const Interval own = split_piece(parts.front().copies, degrees_.ep, position_ / degrees_.etp % degrees_.ep);
    for (std::int64_t expert = own.start; expert < own.end(); ++expert) {
      std::vector<Block> blocks;
      for (const Parameter& part : parts) blocks.push_back(arranger_.share(layer_, part, etp, expert));
      arranger_.add(position_, name + std::to_string(expert - own.start), blocks);
    }
  }

  Arranger& arranger_;
  const Network& network_;
  const Degrees& degrees_;
  int position_;
  Fraction tp_;
  std::size_t layer_ = 0;
};

}  // namespace

void arrange_megatron(Arranger& arranger) {
  arranger.require_llama_like();
  const Network& network = arranger.weights.network;
  Degrees degrees = arranger.read_degrees({"dp", "tp", "pp", "cp", "ep", "etp"});
  if (degrees.etp == 0) degrees.etp = degrees.tp;
  arranger.require_divisible("tp", degrees.tp, network.find<nn::AttentionCore>()->key_value_heads, "key-value heads");
  arranger.require_divisible("pp", degrees.pp, network.blocks(), "layers");
  if (network.experts() == 0 && degrees.ep > 1) arranger.side["parallel"]["ep"].fail("the model has no experts");
  if (network.experts() > 0) arranger.require_divisible("ep", degrees.ep, network.experts(), "experts");
  arranger.require_divisible("ep", std::int64_t{degrees.ep} * degrees.etp, degrees.ranks() / degrees.pp,
                             "ranks of a stage, which ep times etp must divide,");
  for (int position = 0; position < degrees.ranks(); ++position) MegatronRank(arranger, degrees, position).add_all();
}

}  // namespace meshwright::reshard
