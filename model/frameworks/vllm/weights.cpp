#include <algorithm>

#include "model/frameworks/common/arranger.h"
#include "model/frameworks/common/llama_like.h"

// vLLM's unquantised models, as one worker's named_parameters has them.
namespace meshwright::reshard {
namespace {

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
  std::vector<nn::Linear> parts;
};

std::vector<Fusion> fusions_of(const Layer& layer) {
  std::vector<Fusion> fusions;
  if (const auto* mlp = layer.find<nn::Mlp>()) fusions.push_back({"gate_up_proj", mlp->inputs});
  if (const auto* attention = layer.find<nn::Attention>()) fusions.push_back({"qkv_proj", attention->inputs});
  if (const auto* latent = layer.find<nn::LatentAttention>(); latent != nullptr && latent->query_down)
    fusions.push_back({"fused_qkv_a_proj", {*latent->query_down, latent->key_value_down}});
  return fusions;
}

/// Ranks run through tp, then pp, then dp.
class VllmRank {
 public:
  VllmRank(Arranger& arranger, const Degrees& degrees, int position)
      : arranger_(arranger),
        network_(arranger.weights.network),
        degrees_(degrees),
        position_(position),
        tp_{position % degrees.tp, degrees.tp} {}

  void add_all() {
    const int stage = position_ / degrees_.tp % degrees_.pp;
    const bool last = stage + 1 == degrees_.pp;
    const Interval own = blocks_of_stage(network_.blocks(), degrees_.pp, stage);
    std::int64_t block = -1;
    for (std::size_t index = 0; index < arranger_.weights.network.layers.size(); ++index) {
      const Layer& layer = arranger_.weights.network.layers[index];
      const bool embeds = layer.kind == Layer::Kind::kEmbedding && (stage == 0 || (last && network_.tied()));
      if (embeds || (layer.kind == Layer::Kind::kHead && last && !network_.tied())) {
        arranger_.add_vocabulary(position_, layer.name + ".weight", arranger_.weights.first_of_layer[index],
                                 kVocabularyUnit, tp_);
      }
      if (layer.kind == Layer::Kind::kBlock) ++block;
      const bool own_block = layer.kind == Layer::Kind::kBlock && block >= own.start && block < own.end();
      if (own_block || (layer.kind == Layer::Kind::kNorm && last)) {
        const std::vector<Fusion> fusions = fusions_of(layer);
        for (const Parameter& parameter : layer.parameters) add_parameter(index, parameter, fusions);
      }
    }
  }

 private:
  void add_parameter(std::size_t index, const Parameter& parameter, const std::vector<Fusion>& fusions) {
    const Layer& layer = network_.layers[index];
    if (parameter.experts > 0) {
      const nn::Moe& experts = *layer.find<nn::Moe>();
      if (parameter.name == experts.inputs.front().name) add_experts(index, "w13_weight", experts.inputs);
      if (parameter.name == experts.down.name) add_experts(index, "w2_weight", {experts.down});
      return;
    }
    std::string name = layer.full_name(parameter);
    std::vector<Parameter> parts = {parameter};
    for (const Fusion& fusion : fusions) {
      std::vector<Parameter> alike;
      for (const nn::Linear& part : fusion.parts)
        alike.push_back(parameter.use == Parameter::Use::kBias && part.bias ? *part.bias : part.weight);
      if (std::ranges::find(alike, parameter.name, &Parameter::name) == alike.end()) continue;
      if (parameter.name != alike.front().name) return;
      const std::size_t end = name.rfind('.'), start = name.rfind('.', end - 1) + 1;
      name.replace(start, end - start, fusion.module);
      parts = std::move(alike);
    }
    std::vector<Block> blocks;
    for (const Parameter& part : parts) blocks.push_back(arranger_.share(index, part, fraction_of(part)));
    arranger_.add(position_, std::move(name), blocks);
  }

  /// With more ranks than key-value heads, neighbours repeat a head.
  Fraction fraction_of(const Parameter& parameter) const {
    if (!parameter.sharding) return tp_;
    const TensorSharding::Section& section = parameter.sharding.sections.front();
    if (!section.shareable || tp_.parts <= section.heads) return tp_;
    return {tp_.index / (tp_.parts / section.heads), section.heads};
  }

  /// Experts spread over dp and tp together: whole ones with expert parallelism, and otherwise a share of each.
  void add_experts(std::size_t index, const std::string& name, const std::vector<Parameter>& parts) {
    const Layer& layer = arranger_.weights.network.layers[index];
    const Parameter& first = parts.front();
    const Fraction spread{position_ / (degrees_.tp * degrees_.pp) * tp_.parts + tp_.index, degrees_.dp * tp_.parts};
    const Fraction by_expert = degrees_.ep > 1 ? spread : Fraction{}, within = degrees_.ep > 1 ? Fraction{} : spread;
    const Interval own = split_piece(first.copies, by_expert.parts, by_expert.index, SplitRule::kBalanced);
    std::vector<Block> blocks;
    for (std::int64_t expert = own.start; expert < own.end(); ++expert) {
      for (const Parameter& part : parts) blocks.push_back(arranger_.share(index, part, within, expert));
    }
    arranger_.add(position_, layer.name + "." + first.name.substr(0, first.name.find('*')) + name, blocks, own.size);
  }

  Arranger& arranger_;
  const Network& network_;
  const Degrees& degrees_;
  int position_;
  Fraction tp_;
};

}  // namespace

void arrange_vllm(Arranger& arranger) {
  arranger.require_llama_like();
  const Network& network = arranger.weights.network;
  const nn::AttentionCore& sizes = *network.find<nn::AttentionCore>();
  const Degrees degrees = arranger.read_degrees({"dp", "tp", "pp", "ep"});
  const Field parallel = arranger.side["parallel"];
  arranger.require_divisible("tp", degrees.tp, sizes.heads, "attention heads");
  if (sizes.key_value_heads % degrees.tp != 0 && degrees.tp % sizes.key_value_heads != 0) {
    parallel["tp"].fail("it must divide the {} key-value heads, or be a multiple of them", sizes.key_value_heads);
  }
  if (degrees.pp > network.blocks()) parallel["pp"].fail("the model has only {} layers", network.blocks());
  if (degrees.ep > 1 && network.experts() == 0) parallel["ep"].fail("the model has no experts");
  if (degrees.ep > 1 && degrees.ep != degrees.dp * degrees.tp) {
    parallel["ep"].fail("vLLM spreads experts over dp times tp ranks: give {} or 1", degrees.dp * degrees.tp);
  }
  for (int position = 0; position < degrees.ranks(); ++position) VllmRank(arranger, degrees, position).add_all();
}

}  // namespace meshwright::reshard
