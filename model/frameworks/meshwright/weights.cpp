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

std::vector<Held> held_weights(const Plan& plan, const Network& network) {
  std::unordered_map<std::string, TensorId> ids;
  for (const Layer& layer : network.layers) {
    for (const Parameter& parameter : layer.parameters) {
      for (std::int64_t copy = 0; copy < parameter.copies; ++copy)
        ids.emplace(layer.full_name(parameter, copy), ids.size());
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

}  // namespace

void arrange_training(Arranger& arranger, const PlanContext* context) {
  const Plan plan = training_plan(arranger, context);
  if (!plan.timed_only.empty()) {
    arranger.side["layout"].fail("the training planner places no real weights for this job: {}", plan.timed_only);
  }
  arranger.read_side_ranks(plan.ranks());
  const std::vector<Held> all = held_weights(plan, arranger.weights.network);
  // Copies of a weight may be cut at different places, so each is cut at all of them to keep boxes equal or disjoint.
  std::map<std::pair<TensorId, Box>, std::set<std::int64_t>> cuts;
  std::set<TensorId> flattened;
  for (const Held& held : all) {
    cuts[{held.tensor, held.box}].insert({held.range.start, held.range.end()});
    if (held.range.size < stored::volume(held.box)) flattened.insert(held.tensor);
  }
  for (const Held& held : all) {
    const std::set<std::int64_t>& places = cuts[{held.tensor, held.box}];
    std::vector<Block> pieces;
    for (auto from = places.find(held.range.start); *from < held.range.end(); ++from) {
      for (const stored::PlacedBox& piece : stored::boxes_of_range(held.box, {*from, *std::next(from) - *from})) {
        pieces.push_back({held.tensor, stored::region_of(piece.box)});
      }
    }
    arranger.add_flat(held.position, pieces);
    if (!flattened.contains(held.tensor)) arranger.result.locals.back().shape = stored::sizes(held.box);
  }
}

}  // namespace meshwright::reshard
