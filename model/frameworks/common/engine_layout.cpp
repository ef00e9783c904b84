#include "model/frameworks/common/engine_layout.h"

#include <algorithm>
#include <map>

#include "model/nn/modules/attention.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"

namespace meshwright::reshard {
namespace {

constexpr std::int64_t kVocabularyUnit = 64;

/// One of a worker's tensors, under its name below the layer's.
struct Fused {
  std::string name;
  std::vector<const Parameter*> parameters;
  Fraction EngineRank::*share = &EngineRank::tp;
};

/// The layer's tensors, in the order of its parameters.
class Fuser {
 public:
  Fuser(const Layer& layer, const Engine& engine) : engine_(engine) {
    for (const Parameter* parameter : layer.body->parts.parameters)
      tensors_[parameter] = {parameter->name, {parameter}};
    for (const nn::Module* module : layer.body->parts.modules) visit(*module);
    for (const Parameter* parameter : layer.body->parts.parameters) {
      if (tensors_.contains(parameter)) tensors.push_back(tensors_[parameter]);
    }
  }

  std::vector<Fused> tensors;

 private:
  void visit(const nn::Module& module) {
    if (const auto* attention = dynamic_cast<const nn::Attention*>(&module)) {
      set_share(module, &EngineRank::attention);
      fuse(pointers(attention->inputs), "qkv_proj");
    } else if (const auto* latent = dynamic_cast<const nn::LatentAttention*>(&module)) {
      set_share(module, &EngineRank::attention);
      if (latent->query_down) fuse({&*latent->query_down, &latent->key_value_down}, engine_.fused_latent);
    } else if (const auto* mlp = dynamic_cast<const nn::Mlp*>(&module)) {
      fuse(pointers(mlp->inputs), "gate_up_proj");
    } else if (const auto* moe = dynamic_cast<const nn::Moe*>(&module)) {
      if (moe->shared) set_share(*moe->shared, &EngineRank::shared_experts);
      const std::string stem = moe->config.expert.name + "." + engine_.experts_module;
      std::vector<const Parameter*> inputs;
      for (const Parameter& input : moe->inputs) inputs.push_back(&input);
      join(inputs, stem + "w13_weight");
      join({&moe->down}, stem + "w2_weight");
      if (moe->input_bias) join({&*moe->input_bias}, stem + "w13_bias");
      if (moe->down_bias) join({&*moe->down_bias}, stem + "w2_bias");
    }
  }

  static std::vector<const nn::Linear*> pointers(const std::vector<nn::Linear>& linears) {
    std::vector<const nn::Linear*> all;
    for (const nn::Linear& linear : linears) all.push_back(&linear);
    return all;
  }

  void set_share(const nn::Module& module, Fraction EngineRank::*share) {
    nn::Parts parts;
    parts.add(module);
    for (const Parameter* parameter : parts.parameters) tensors_[parameter].share = share;
  }

  /// Into a module that stands beside those they came from.
  void fuse(const std::vector<const nn::Linear*>& linears, const std::string& module) {
    if (linears.size() < 2) return;
    std::vector<const Parameter*> weights, biases;
    for (const nn::Linear* linear : linears) {
      weights.push_back(&linear->weight);
      if (linear->bias) biases.push_back(&*linear->bias);
    }
    const std::string& first = weights.front()->name;
    const std::string stem = first.substr(0, first.rfind('.', first.rfind('.') - 1) + 1) + module;
    join(weights, stem + ".weight");
    if (!biases.empty()) join(biases, stem + ".bias");
  }

  void join(const std::vector<const Parameter*>& parameters, std::string name) {
    Fused& fused = tensors_[parameters.front()];
    std::tie(fused.name, fused.parameters) = std::pair(std::move(name), parameters);
    for (std::size_t i = 1; i < parameters.size(); ++i) tensors_.erase(parameters[i]);
  }

  const Engine& engine_;
  std::map<const Parameter*, Fused> tensors_;  // by their first parameter
};

class EngineLayout final : public WeightLayout {
 public:
  EngineLayout(Arranger& arranger, Engine engine)
      : arranger_(arranger), network_(arranger.weights.network), engine_(std::move(engine)) {
    if (last_stage() >= std::max<std::int64_t>(network_.blocks(), 1))
      arranger.side["parallel"]["pp"].fail("the model has only {} layers", network_.blocks());
  }

  Site site_of(std::size_t layer) const override { return {stage_of(layer), prefix_of(network_.layers[layer])}; }

  void add_layer(std::size_t index) override {
    const Layer& layer = network_.layers[index];
    const int stage = stage_of(index);
    const Fuser fuser(layer, engine_);
    for (int position = 0; position < arranger_.positions(); ++position) {
      const EngineRank& rank = engine_.ranks[position];
      const bool ties = index == 0 && network_.tied() && rank.stage == last_stage();
      if (rank.stage != stage && !ties) continue;
      for (const Fused& fused : fuser.tensors) {
        if (!fused.parameters.front()->tied) add(position, index, fused);
      }
    }
  }

 private:
  int last_stage() const { return static_cast<int>(engine_.first_blocks.size()) - 2; }

  int stage_of(std::size_t layer) const {
    const auto& firsts = engine_.first_blocks;
    const auto after = std::upper_bound(firsts.begin(), firsts.end(), block_number(network_, layer));
    return std::min(static_cast<int>(after - firsts.begin()) - 1, last_stage());
  }

  void add(int position, std::size_t index, const Fused& fused) {
    const Layer& layer = network_.layers[index];
    const EngineRank& rank = engine_.ranks[position];
    const Parameter& first = *fused.parameters.front();
    const std::string name = prefix_of(layer) + fused.name;
    if (first.transposed || first.sharding.interleaved) {
      arranger_.note(fmt::format("Each rank's share of {} keeps the checkpoint's order; {} reorders it as it loads.",
                                 first.name, engine_.name));
    }
    if (first.experts > 0) {
      const Interval own = split_piece(first.experts, rank.experts.parts, rank.experts.index, SplitRule::kBalanced);
      const auto blocks = arranger_.expert_shares(index, fused.parameters, own, rank.within_experts);
      return arranger_.add_experts(position, name, first, blocks, own.size);
    }
    const Fraction tp = layer.kind == Layer::Kind::kEmbedding ? rank.attention : rank.*fused.share;
    if (fused.parameters.size() == 1) return arranger_.add_share(position, name, index, first, tp, kVocabularyUnit);
    std::vector<WeightBlock> blocks;
    for (const Parameter* parameter : fused.parameters) blocks.push_back(arranger_.share(index, *parameter, tp));
    arranger_.add(position, name, blocks);
  }

  Arranger& arranger_;
  const Network& network_;
  Engine engine_;
};

}  // namespace

std::unique_ptr<WeightLayout> engine_layout(Arranger& arranger, Engine engine) {
  return std::make_unique<EngineLayout>(arranger, std::move(engine));
}

}  // namespace meshwright::reshard
