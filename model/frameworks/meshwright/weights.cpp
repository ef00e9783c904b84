#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "model/checkpoint/boxes.h"
#include "model/frameworks/common/arranger.h"
#include "model/plan/membership.h"
#include "model/training/planner.h"

// Our own layout is read off the training planner's plan, so the two cannot drift apart.
namespace meshwright::reshard {
namespace {

/// Balances stages where there is no cluster to ask: by arithmetic and memory traffic at a GPU's usual ratio.
class NominalCost final : public CostModel {
 public:
  double step_seconds(const Plan& /*plan*/) const override { return 0; }
  double kernel_seconds(const Work& work, Space /*space*/) const override {
    return work.seconds.value_or(std::max(work.flops / 1e15, work.bytes / 3e12));
  }
};

Plan training_plan(const Arranger& arranger, const PlanContext* context) {
  const Field& side = arranger.side;
  side.allow_only({"layout", "parallel", "pipeline", "batch", "ranks", "dtype"});
  Value keys = Value::map({{"model", arranger.weights.field.value()}});
  for (const char* key : {"parallel", "pipeline", "batch"}) {
    if (side[key]) keys.set(key, side[key].value());
  }
  const TrainJob job = read_train_job(Field(keys, side.key()), true);
  if (const std::optional<LayoutFault> fault = find_layout_fault(job)) side.fail("{}: {}", fault->key, fault->cause);
  if (context != nullptr) return plan_training(job, *context);
  return plan_training(job, {preset_cluster("dgx-h100"), NominalCost()});
}

/// A range of the row-major elements of a box of a weight.
struct Held {
  int position = 0;
  TensorId tensor = 0;
  Box box;
  Interval range;
};

std::vector<Held> held_weights(const Plan& plan, const ModelWeights& weights) {
  std::unordered_map<std::string, TensorId> ids;
  for (std::size_t layer = 0; layer < weights.network.layers.size(); ++layer) {
    for (const Parameter* parameter : weights.network.layers[layer].body->parts.parameters) {
      for (std::int64_t copy = 0; copy < parameter->copies && !parameter->tied; ++copy)
        ids.emplace(weights.network.layers[layer].full_name(*parameter, copy), weights.id_of(layer, *parameter, copy));
    }
  }
  const Membership membership(plan);
  std::vector<Held> found;
  for (Rank rank = 0; rank < plan.ranks() && std::ssize(found) <= kMostShards; ++rank) {
    const Program& program = plan.program_of(rank);
    for (const Binding& binding : program.bindings) {
      const auto id = ids.find(plan.tensors[membership.tensor(program, binding, rank)].name);
      if (id == ids.end()) continue;
      Box box;
      for (const auto& intervals : membership.region(program, binding, rank)) box.push_back(intervals.front());
      const std::int64_t size = size_of(binding.dtype), start = membership.offset(program, binding.at, rank) / size;
      const std::int64_t first = std::max<std::int64_t>(0, -start);
      const std::int64_t end = std::min(stored::volume(box), program.buffers[binding.at.buffer].bytes / size - start);
      if (first < end) found.push_back({rank, id->second, std::move(box), {first, end - first}});
    }
  }
  return found;
}

class TrainingLayout final : public WeightLayout {
 public:
  TrainingLayout(Arranger& arranger, const PlanContext* context) : arranger_(arranger) {
    const Plan plan = training_plan(arranger, context);
    if (!plan.timed_only.empty())
      arranger.side["layout"].fail("the training planner places no real weights for this job: {}", plan.timed_only);
    const std::vector<TensorId>& scales = arranger.weights.scales;
    if (std::any_of(scales.begin(), scales.end(), [](TensorId id) { return id != kNone; }))
      arranger.side["layout"].fail("the training planner keeps no FP8 weights; give a wider dtype");
    arranger.read_side_ranks(plan.ranks());
    for (Held& held : held_weights(plan, arranger.weights)) held_[held.tensor].push_back(std::move(held));
  }

  /// Flat buckets are cut wherever a rank's share ends, so no two layers need lie alike.
  Site site_of(std::size_t layer) const override { return {static_cast<std::int64_t>(layer)}; }

  void add_layer(std::size_t layer) override {
    const std::vector<TensorId>& firsts = arranger_.weights.first_of_layer;
    for (TensorId id = firsts[layer]; id < firsts[layer + 1]; ++id) add_tensor(id, held_[id]);
  }

 private:
  void add_tensor(TensorId id, const std::vector<Held>& all) {
    // Copies may be cut at different places, so each is cut at all of them to keep boxes equal or disjoint.
    std::map<Box, std::set<std::int64_t>> cuts;
    bool flattened = false;
    for (const Held& held : all) {
      cuts[held.box].insert({held.range.start, held.range.end()});
      flattened = flattened || held.range.size < stored::volume(held.box);
    }
    for (const Held& held : all) {
      std::vector<WeightBlock> pieces;
      for (auto from = cuts[held.box].find(held.range.start); *from < held.range.end(); ++from) {
        for (const stored::PlacedBox& piece : stored::boxes_of_range(held.box, {*from, *std::next(from) - *from}))
          pieces.push_back({id, stored::region_of(piece.box)});
      }
      arranger_.add_shaped(held.position, arranger_.weights.tensors[id].name, pieces,
                           flattened ? Shape{held.range.size} : stored::sizes(held.box));
    }
  }

  Arranger& arranger_;
  std::map<TensorId, std::vector<Held>> held_;
};

}  // namespace

std::unique_ptr<WeightLayout> training_layout(Arranger& arranger, const PlanContext* context) {
  return std::make_unique<TrainingLayout>(arranger, context);
}

}  // namespace meshwright::reshard
