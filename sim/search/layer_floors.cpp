#include "sim/search/layer_floors.h"

#include <algorithm>

namespace meshwright::search {
namespace {

using namespace training;

/// The simulator rounds each op to a picosecond.
constexpr double kRounding = 1e-6;

void add_held_bytes(const Variant& variant, const LayerCode& code, LayerFloor& floor) {
  const auto hold = [&](Port port, std::int64_t bytes) {
    const Pass last = code.last_use(port).value_or(Pass::kForward);
    const std::vector<Port>& forward = code.ports_of(Pass::kForward);
    if (last != Pass::kForward && std::find(forward.begin(), forward.end(), port) != forward.end())
      floor.held += static_cast<double>(bytes);
    if (last == Pass::kWeight) floor.deferred += static_cast<double>(bytes);
  };
  for (int arena = 0; arena < kArenas; ++arena) hold({static_cast<Port::Kind>(arena)}, code.arena_bytes[arena]);
  // Only the hidden state that a layer takes is surely its alone.
  if (!variant.inputs.empty()) hold({Port::Kind::kInput, 0}, variant.inputs.front().bytes);
}

}  // namespace

LayerFloor& LayerFloor::operator+=(const LayerFloor& other) {
  for (int pass = 0; pass < kPasses; ++pass) {
    device_s[pass] += other.device_s[pass];
    host_s[pass] += other.host_s[pass];
  }
  ops += other.ops;
  held += other.held;
  deferred += other.deferred;
  for (int store = 0; store < kStores; ++store) elements[store] += other.elements[store];
  return *this;
}

const LayerFloor& LayerFloors::of(const Layer& layer, const Variant& variant, const LayerCode& code) {
  const auto [entry, fresh] = known_.try_emplace(&code);
  LayerFloor& floor = entry->second;
  if (!fresh) return floor;
  for (int pass = 0; pass < kPasses; ++pass) {
    // Each rank makes its rotary table once, at set-up, unless that is a global output.
    if (layer.kind == Layer::Kind::kRotary) break;
    floor.device_s[pass] = floors_.of_ops(code.ops[pass]);
    for (const Op& op : code.ops[pass]) floor.ops += std::holds_alternative<Mark>(op.action) ? 0 : 1;
  }
  if (layer.kind == Layer::Kind::kBlock) {
    const Pace& pace = setting_.pace;
    const double repeat_s = variant.recompute == Recompute::Kind::kFull ? pace.forward_issue_s : 0;
    floor.host_s = {floors_.of_wait(pace.forward_issue_s), floors_.of_wait(pace.backward_issue_s + repeat_s), 0};
  }
  // In a network given layer by layer, several layers may take one output.
  if (layer.kind != Layer::Kind::kOpaque) add_held_bytes(variant, code, floor);
  if (!layer.body->tied) std::copy(code.store_elements.begin(), code.store_elements.end(), floor.elements.begin());
  return floor;
}

double LayerFloors::pass_seconds(const LayerFloor& stage, Phase phase) const {
  constexpr int kForward = 0, kInput = 1, kWeight = 2;
  if (phase == Phase::kBackwardWeight) return stage.device_s[kWeight];
  const int pass = phase == Phase::kForward ? kForward : kInput;
  const double device_s = stage.device_s[pass] + (phase == Phase::kBackward ? stage.device_s[kWeight] : 0);
  return floors_.of_wait(setting_.framework().microbatch_overhead_s) + std::max(device_s, stage.host_s[pass]);
}

Bound safe_bound(double seconds, double live_bytes, const Framework& framework) {
  return {seconds * (1 - kRounding), live_bytes * (1 + framework.fragmentation) * (1 - kRounding)};
}

}  // namespace meshwright::search
