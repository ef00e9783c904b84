#include <algorithm>

#include "model/frameworks/common/arranger.h"

// vLLM's unquantised models, as one worker's named_parameters has them.
namespace meshwright::reshard {
namespace {

using Role = Parameter::Role;

constexpr std::int64_t kVocabularyUnit = 64;

/// Layers that do not divide evenly go to the stages before the last, from the end.
Interval blocks_of_stage(std::int64_t blocks, int stages, int stage) {
  const std::int64_t first_long = stages - 1 - blocks % stages;
  const bool longer = stage >= first_long && stage + 1 < stages;
  return {stage * (blocks / stages) + std::max<std::int64_t>(0, stage - first_long),
          blocks / stages + (longer ? 1 : 0)};
}

/// Parameters that lie one below another, in a module that stands beside those they came from.
struct Fusion {
  std::string module;
  std::vector<Role> roles;
};

std::vector<Fusion> fusions_of(const Transformer& sizes) {
  std::vector<Fusion> fusions = {{"gate_up_proj", {Role::kGate, Role::kUp}}};
  if (!sizes.latent) fusions.push_back({"qkv_proj", {Role::kQuery, Role::kKey, Role::kValue}});
  if (sizes.latent && sizes.latent->query_rank > 0) {
    fusions.push_back({"fused_qkv_a_proj", {Role::kQueryLatent, Role::kKeyValueLatent}});
  }
  return fusions;
}

/// Ranks run through tp, then pp, then dp.
class VllmRank {
 public:
  VllmRank(Arranger& arranger, const Transformer& sizes, const Degrees& degrees, int position)
      : arranger_(arranger),
        sizes_(sizes),
        degrees_(degrees),
        position_(position),
        tp_{position % degrees.tp, degrees.tp} {}

  void add_all() {
    const int stage = position_ / degrees_.tp % degrees_.pp;
    const bool last = stage + 1 == degrees_.pp;
    const Interval own = blocks_of_stage(sizes_.blocks, degrees_.pp, stage);
    std::int64_t block = -1;
    for (std::size_t index = 0; index < arranger_.weights.network.layers.size(); ++index) {
      const Layer& layer = arranger_.weights.network.layers[index];
      const bool embeds = layer.kind == Layer::Kind::kEmbedding && (stage == 0 || (last && sizes_.tied));
      if (embeds || (layer.kind == Layer::Kind::kHead && last && !sizes_.tied)) {
        arranger_.add_vocabulary(position_, layer.name + ".weight", arranger_.weights.first_of_layer[index],
                                 kVocabularyUnit, tp_);
      }
      if (layer.kind == Layer::Kind::kBlock) ++block;
      const bool own_block = layer.kind == Layer::Kind::kBlock && block >= own.start && block < own.end();
      if (own_block || (layer.kind == Layer::Kind::kNorm && last)) {
        for (const Parameter& parameter : layer.parameters) add_parameter(index, parameter);
      }
    }
  }

 private:
  void add_parameter(std::size_t index, const Parameter& parameter) {
    const Layer& layer = arranger_.weights.network.layers[index];
    if (parameter.role == Role::kExpertGate)
      return add_experts(index, "w13_weight", {Role::kExpertGate, Role::kExpertUp});
    if (parameter.role == Role::kExpertDown) return add_experts(index, "w2_weight", {Role::kExpertDown});
    if (parameter.role == Role::kExpertUp) return;
    std::string name = layer.full_name(parameter);
    std::vector<Role> roles = {parameter.role};
    for (const Fusion& fusion : fusions_) {
      if (std::find(fusion.roles.begin(), fusion.roles.end(), parameter.role) == fusion.roles.end()) continue;
      if (parameter.role != fusion.roles.front()) return;
      const std::size_t end = name.rfind('.'), start = name.rfind('.', end - 1) + 1;
      name.replace(start, end - start, fusion.module);
      roles = fusion.roles;
    }
    std::vector<Block> blocks;
    for (const Role role : roles)
      blocks.push_back(arranger_.share(index, *layer.find(role, parameter.bias), fraction_of(role)));
    arranger_.add(position_, std::move(name), blocks);
  }

  /// With more ranks than key-value heads, neighbours repeat a head.
  Fraction fraction_of(Role role) const {
    const std::int64_t heads = sizes_.key_value_heads;
    if ((role != Role::kKey && role != Role::kValue) || tp_.parts <= heads) return tp_;
    return {tp_.index / (tp_.parts / heads), heads};
  }

  /// Experts spread over dp and tp together: whole ones with expert parallelism, and otherwise a share of each.
  void add_experts(std::size_t index, const std::string& name, const std::vector<Role>& roles) {
    const Layer& layer = arranger_.weights.network.layers[index];
    const Parameter& first = *layer.find(roles.front());
    const Fraction spread{position_ / (degrees_.tp * degrees_.pp) * tp_.parts + tp_.index, degrees_.dp * tp_.parts};
    const Fraction by_expert = degrees_.ep > 1 ? spread : Fraction{}, within = degrees_.ep > 1 ? Fraction{} : spread;
    const Interval own = split_piece(first.copies, by_expert.parts, by_expert.index, SplitRule::kBalanced);
    std::vector<Block> blocks;
    for (std::int64_t expert = own.start; expert < own.end(); ++expert) {
      for (const Role role : roles) blocks.push_back(arranger_.share(index, *layer.find(role), within, expert));
    }
    arranger_.add(position_, layer.name + "." + first.name.substr(0, first.name.find('*')) + name, blocks, own.size);
  }

  Arranger& arranger_;
  const Transformer& sizes_;
  const Degrees& degrees_;
  int position_;
  Fraction tp_;
  std::vector<Fusion> fusions_ = fusions_of(sizes_);
};

}  // namespace

void arrange_vllm(Arranger& arranger) {
  const Transformer& sizes = arranger.require_plain_transformer();
  const Degrees degrees = arranger.read_degrees({"dp", "tp", "pp", "ep"});
  const Field parallel = arranger.side["parallel"];
  arranger.require_divisible("tp", degrees.tp, sizes.heads, "attention heads");
  if (sizes.key_value_heads % degrees.tp != 0 && degrees.tp % sizes.key_value_heads != 0) {
    parallel["tp"].fail("it must divide the {} key-value heads, or be a multiple of them", sizes.key_value_heads);
  }
  if (degrees.pp > sizes.blocks) parallel["pp"].fail("the model has only {} layers", sizes.blocks);
  if (degrees.ep > 1 && !sizes.experts) parallel["ep"].fail("the model has no experts");
  if (degrees.ep > 1 && degrees.ep != degrees.dp * degrees.tp) {
    parallel["ep"].fail("vLLM spreads experts over dp times tp ranks: give {} or 1", degrees.dp * degrees.tp);
  }
  for (int position = 0; position < degrees.ranks(); ++position) VllmRank(arranger, sizes, degrees, position).add_all();
}

}  // namespace meshwright::reshard
