#include <set>

#include "model/base/units.h"
#include "model/frameworks/common/arranger.h"
#include "model/frameworks/transformers/fused_experts.h"

// A transformers model, whole on each rank or under FSDP2.
namespace meshwright::reshard {
namespace {

class TransformersLayout final : public WeightLayout {
 public:
  /// `parameters` has the shards on its last axis, if it has any.
  TransformersLayout(Arranger& arranger, Layout parameters, bool fused_by_default)
      : arranger_(arranger), weights_(arranger.weights), parameters_(std::move(parameters)) {
    const Field experts = arranger.side["experts"];
    fused_ = experts ? experts.choice({"apart", "fused"}) == 1 : fused_by_default;
  }

  Site site_of(std::size_t layer) const override { return {0, prefix_of(weights_.network.layers[layer])}; }

  void add_layer(std::size_t layer) override {
    std::set<TensorId> done;
    for (const PackedTensor& packed : fused_ ? fused_experts(weights_, layer) : std::vector<PackedTensor>{}) {
      add_fused(packed);
      for (const WeightBlock& block : packed.blocks) done.insert({block.tensor, weights_.scales[block.tensor]});
    }
    const Layout everywhere{parameters_.mesh, std::vector<Placement>(parameters_.placements.size())};
    for (TensorId id = weights_.first_of_layer[layer]; id < weights_.first_of_layer[layer + 1]; ++id) {
      if (done.contains(id)) continue;
      if (std::ssize(arranger_.result.holdings) + arranger_.positions() > kMostShards)
        arranger_.side["parallel"].fail("the layout has more than {} shards", format_count(kMostShards));
      const Tensor& tensor = weights_.tensors[id];
      const bool buffer = weights_.parameters[id] != nullptr && weights_.parameters[id]->buffer;
      arranger_.result.place(id, fused_ ? name_in_transformers(tensor.name) : tensor.name, tensor.shape,
                             buffer || tensor.shape.empty() ? everywhere : parameters_);
    }
  }

 private:
  void add_fused(const PackedTensor& packed) {
    const std::int64_t each = std::ssize(packed.blocks) / packed.shape[0];
    for (int position = 0; position < arranger_.positions(); ++position) {
      const Interval own = region_at(packed.shape, parameters_, position).front().front();
      if (own.size == 0) continue;
      arranger_.add_shaped(position, packed.names.front(),
                           {packed.blocks.begin() + own.start * each, packed.blocks.begin() + own.end() * each},
                           {own.size, packed.shape[1], packed.shape[2]});
    }
  }

  Arranger& arranger_;
  const ModelWeights& weights_;
  Layout parameters_;
  bool fused_ = false;
};

}  // namespace

std::unique_ptr<WeightLayout> hugging_face_layout(Arranger& arranger, const PlanContext* /*context*/) {
  arranger.read_degrees({"dp"}, {"experts"});
  arranger.read_side_ranks(arranger.read_copies(arranger.side["parallel"]["dp"], 1));
  const Mesh mesh{{arranger.positions()}, arranger.ranks()};
  return std::make_unique<TransformersLayout>(arranger, Layout{mesh, {Placement::replicate()}}, false);
}

// With `shard`, each run of that many ranks holds a copy of the model.
std::unique_ptr<WeightLayout> fsdp2_layout(Arranger& arranger, const PlanContext* /*context*/) {
  const int shard = arranger.read_degrees({"dp", "shard"}, {"experts"}).shard;
  arranger.read_side_ranks(arranger.read_copies(arranger.side["parallel"]["dp"], 1));
  const int dp = arranger.positions();
  Layout layout{{{dp}, arranger.ranks()}, {Placement::shard(0)}};
  if (shard > 0) {
    arranger.require_divisible("shard", shard, dp, "ranks");
    layout = {{{dp / shard, shard}, arranger.ranks()}, {Placement::replicate(), Placement::shard(0)}};
  }
  return std::make_unique<TransformersLayout>(arranger, std::move(layout), true);
}

}  // namespace meshwright::reshard
