#include "sim/search/layer_bounds.h"

#include <algorithm>

#include "model/training/stage_pass.h"

namespace meshwright::search {
namespace {

using namespace training;

/// The simulator rounds each op to a picosecond.
constexpr double kRounding = 1e-6;

void add_held_bytes(const Variant& variant, const LayerCode& code, bool with_input, LayerBound& bound) {
  const auto hold = [&](Port port, std::int64_t bytes) {
    const Pass last = code.last_use(port).value_or(Pass::kForward);
    const std::vector<Port>& forward = code.ports_of(Pass::kForward);
    if (last != Pass::kForward && std::find(forward.begin(), forward.end(), port) != forward.end())
      bound.held += static_cast<double>(bytes);
  };
  for (const Port::Kind arena : {Port::Kind::kSaved, Port::Kind::kKept})
    hold({arena}, code.arena_bytes[static_cast<int>(arena)]);
  if (with_input) hold({Port::Kind::kInput, 0}, variant.inputs.front().bytes);
}

}  // namespace

LayerBound& LayerBound::operator+=(const LayerBound& other) {
  for (int pass = 0; pass < kPasses; ++pass) {
    device_s[pass] += other.device_s[pass];
    host_s[pass] += other.host_s[pass];
  }
  compute_s += other.compute_s;
  dispatch_s += other.dispatch_s;
  ops += other.ops;
  held += other.held;
  for (std::size_t i = 0; i < kShardings; ++i) state[i] += other.state[i];
  return *this;
}

const LayerBound& LayerBounds::of(std::int32_t index, const Variant& variant, const LayerCode& code) {
  const auto [entry, fresh] = known_.try_emplace(&code);
  LayerBound& bound = entry->second;
  const StepContext& step_context = contexts_.front();
  const Layer& layer = step_context.network().layers[index];
  // Each rank makes its rotary table once, at set-up, unless that is a global output.
  if (!fresh || layer.kind == Layer::Kind::kRotary) return bound;
  for (int pass = 0; pass < kPasses; ++pass) {
    const OpsBound ops = lower_bounds_.of_ops(code.ops[pass]);
    bound.device_s[pass] = ops.path_s;
    bound.compute_s += ops.compute_s;
    bound.dispatch_s += ops.dispatch_s;
    bound.host_s[pass] =
        lower_bounds_.of_wait(issue_seconds(step_context, layer, variant.recompute, code, static_cast<Pass>(pass)));
    for (const Op& op : code.ops[pass]) bound.ops += std::holds_alternative<Mark>(op.action) ? 0 : 1;
  }
  // Only a block's input is surely its alone.
  if (layer.kind != Layer::Kind::kOpaque) add_held_bytes(variant, code, layer.kind == Layer::Kind::kBlock, bound);
  for (std::size_t i = 0; i < contexts_.size() && !layer.body->tied; ++i)
    bound.state[i] = persistent_bytes(contexts_[i], index, code);
  return bound;
}

Bound safe_bound(double seconds, double live_bytes, const Framework& framework) {
  return {seconds * (1 - kRounding), live_bytes * (1 + framework.fragmentation) * (1 - kRounding)};
}

}  // namespace meshwright::search
