#include <map>

#include "model/frameworks/common/arranger.h"

// Megatron Core's GPTModel with Transformer Engine layers and grouped experts, as one rank's state_dict has it.
namespace meshwright::reshard {
namespace {

using Role = Parameter::Role;

constexpr std::int64_t kVocabularyUnit = 128;  // times tp: the default of make_vocab_size_divisible_by

/// The name below the layer's, up to "weight" or "bias". Empty for what is fused into another parameter. Transformer
/// Engine folds a norm into the linear layer that follows it.
std::string stem_of(Role role, const Transformer& sizes, bool routed) {
  const std::string mlp = routed ? "mlp.shared_experts." : "mlp.";
  switch (role) {
    case Role::kAttentionNorm:
      return sizes.latent ? "input_layernorm." : "self_attention.linear_qkv.layer_norm_";
    case Role::kMlpNorm:
      return routed ? "pre_mlp_layernorm." : "mlp.linear_fc1.layer_norm_";
    case Role::kQuery:
      if (!sizes.latent) return "self_attention.linear_qkv.";
      return sizes.latent->query_rank > 0 ? "self_attention.linear_q_up_proj." : "self_attention.linear_q_proj.";
    case Role::kGate:
      return mlp + "linear_fc1.";
    case Role::kDown:
      return mlp + "linear_fc2.";
    default:
      break;
  }
  static const std::map<Role, std::string> kStems = {
      {Role::kAttentionOutput, "self_attention.linear_proj."},
      {Role::kQueryNorm, "self_attention.q_layernorm."},
      {Role::kKeyNorm, "self_attention.k_layernorm."},
      {Role::kQueryLatent, "self_attention.linear_q_down_proj."},
      {Role::kQueryLatentNorm, "self_attention.linear_q_up_proj.layer_norm_"},
      {Role::kKeyValueLatent, "self_attention.linear_kv_down_proj."},
      {Role::kKeyValueLatentNorm, "self_attention.linear_kv_up_proj.layer_norm_"},
      {Role::kKeyValue, "self_attention.linear_kv_up_proj."},
      {Role::kRouter, "mlp.router."},
      {Role::kExpertGate, "mlp.experts.linear_fc1."},
      {Role::kExpertDown, "mlp.experts.linear_fc2."},
  };
  const auto found = kStems.find(role);
  return found != kStems.end() ? found->second : "";
}

/// Ranks run through tp, then cp, dp and pp; for experts, through etp, then ep and their copies.
class MegatronRank {
 public:
  MegatronRank(Arranger& arranger, const Transformer& sizes, const Degrees& degrees, int position)
      : arranger_(arranger),
        sizes_(sizes),
        degrees_(degrees),
        position_(position),
        tp_{position % degrees.tp, degrees.tp} {}

  void add_all() {
    const int stage = position_ / (degrees_.ranks() / degrees_.pp);
    const bool last = stage + 1 == degrees_.pp;
    const std::int64_t each = sizes_.blocks / degrees_.pp, unit = kVocabularyUnit * degrees_.tp;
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
      } else if (layer.kind == Layer::Kind::kHead && last && (!sizes_.tied || stage > 0)) {
        arranger_.add_vocabulary(position_, "output_layer.weight", sizes_.tied ? 0 : first, unit, tp_);
      }
    }
  }

 private:
  void add_block(std::size_t index, const std::string& prefix) {
    const Layer& layer = arranger_.weights.network.layers[index];
    for (const Parameter& parameter : layer.parameters) {
      const std::string stem = stem_of(parameter.role, sizes_, layer.routed);
      if (stem.empty()) continue;
      const std::string name = prefix + stem + (parameter.bias ? "bias" : "weight");
      if (parameter.role == Role::kExpertGate || parameter.role == Role::kExpertDown) {
        add_experts(index, parameter, name);
      } else if (parameter.role == Role::kQuery && !sizes_.latent) {
        arranger_.add(position_, name, interleaved(index, parameter.bias));
      } else {
        std::vector<Block> blocks = {arranger_.share(index, parameter, tp_)};
        if (parameter.role == Role::kGate)
          blocks.push_back(arranger_.share(index, *layer.find(Role::kUp, parameter.bias), tp_));
        arranger_.add(position_, name, blocks);
      }
    }
  }

  /// For each of the rank's key-value heads: the query heads that use it, then its key, then its value.
  std::vector<Block> interleaved(std::size_t index, bool bias) const {
    const Layer& layer = arranger_.weights.network.layers[index];
    const Interval groups = split_piece(sizes_.key_value_heads, tp_.parts, tp_.index);
    std::vector<Block> blocks;
    for (std::int64_t group = groups.start; group < groups.end(); ++group) {
      for (const Role role : {Role::kQuery, Role::kKey, Role::kValue}) {
        blocks.push_back(arranger_.share(index, *layer.find(role, bias), {group, sizes_.key_value_heads}));
      }
    }
    return blocks;
  }

  void add_experts(std::size_t index, const Parameter& parameter, const std::string& name) {
    const Layer& layer = arranger_.weights.network.layers[index];
    const Fraction etp{position_ % degrees_.etp, degrees_.etp};
    const Interval own = split_piece(parameter.copies, degrees_.ep, position_ / degrees_.etp % degrees_.ep);
    for (std::int64_t expert = own.start; expert < own.end(); ++expert) {
      std::vector<Block> blocks = {arranger_.share(index, parameter, etp, expert)};
      if (parameter.role == Role::kExpertGate)
        blocks.push_back(arranger_.share(index, *layer.find(Role::kExpertUp), etp, expert));
      arranger_.add(position_, name + std::to_string(expert - own.start), blocks);
    }
  }

  Arranger& arranger_;
  const Transformer& sizes_;
  const Degrees& degrees_;
  int position_;
  Fraction tp_;
};

}  // namespace

void arrange_megatron(Arranger& arranger) {
  const Transformer& sizes = arranger.require_plain_transformer();
  Degrees degrees = arranger.read_degrees({"dp", "tp", "pp", "cp", "ep", "etp"});
  if (degrees.etp == 0) degrees.etp = degrees.tp;
  arranger.require_divisible("tp", degrees.tp, sizes.key_value_heads, "key-value heads");
  arranger.require_divisible("pp", degrees.pp, sizes.blocks, "layers");
  if (!sizes.experts && degrees.ep > 1) arranger.side["parallel"]["ep"].fail("the model has no experts");
  if (sizes.experts) arranger.require_divisible("ep", degrees.ep, sizes.experts->count, "experts");
  arranger.require_divisible("ep", std::int64_t{degrees.ep} * degrees.etp, degrees.ranks() / degrees.pp,
                             "ranks of a stage, which ep times etp must divide,");
  for (int position = 0; position < degrees.ranks(); ++position)
    MegatronRank(arranger, sizes, degrees, position).add_all();
}

}  // namespace meshwright::reshard
