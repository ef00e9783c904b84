#include "model/training/state/behaviour.h"

#include "model/training/state/flat_buckets.h"

namespace meshwright::training {

std::vector<std::int32_t> RankState::stores_at(const Visit& visit, Port::Kind kind) const {
  std::vector<std::int32_t> stores;
  for (const Port port : state.code[visit.layer]->ports_of(visit.pass)) {
    if (port.kind == kind) stores.push_back(port.index);
  }
  return stores;
}

std::int32_t RankState::add_weight_slot(std::int64_t bytes) {
  activations.slots.push_back({"gathered", bytes, BufferKind::kParameter});
  return static_cast<std::int32_t>(activations.slots.size()) - 1;
}

std::unique_ptr<StepHooks> Behaviour::open_step(RankState& rank) const { return std::make_unique<FlatStep>(rank); }

}  // namespace meshwright::training
