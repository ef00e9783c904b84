#include "model/nn/library.h"

#include <numeric>
#include <set>

#include "model/nn/host_time.h"
#include "model/nn/modules/opaque.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

using Kind = Layer::Kind;

constexpr std::array<std::string_view, 8> kKindNames = {"embedding", "positions",  "rotary", "block",
                                                        "norm",      "prediction", "head",   "layer"};

void expose_gradient(Builder& b, std::int32_t index) {
  const Port port{Port::Kind::kInputGradient, index};
  const Matrix& input = b.inputs[index];
  const Matrix gradient = b.tape.gradient(input);
  if (!b.tape.is_exposed(gradient)) return b.tape.expose(gradient, port);
  b.copy_columns(gradient, 0, b.tape.port(port, gradient.rows, gradient.width, input.dtype), 0, gradient.width);
}

void add_sharding_traffic(Builder& b) {
  // Times that a user gives for a layer include it.
  const auto* opaque = b.layer.find<Opaque>();
  if (!b.context.sharded_gradients || (opaque != nullptr && !opaque->costs.is_traced())) return;
  const auto& stores = b.tape.code().store_elements;
  const auto weight_bytes = static_cast<double>(std::reduce(stores.begin(), stores.end()) * size_of(b.dtype));
  const Work work{.bytes = weight_bytes * b.context.behaviour.sharding_traffic};
  if (work.bytes > 0)
    b.tape.on_backward([work, &b] { b.kernel(kernels::kExtraTraffic, {}, {}, {}, work, /*pinned=*/true); });
}

/// The first op on each weight gradient writes it.
void overwrite_gradients(LayerCode& code) {
  std::set<std::pair<BufferId, std::int64_t>> written;
  const auto is_first = [&](const Address& at) {
    const std::optional<Port>& port = code.variables[at.buffer].port;
    return port && port->kind == Port::Kind::kGradients && written.emplace(at.buffer, at.offset).second;
  };
  for (std::vector<Op>& ops : code.ops) {
    for (Op& op : ops) {
      if (auto* copy = std::get_if<Copy>(&op.action); copy != nullptr && is_first(copy->moves.front().to))
        copy->combine.reset();
      auto* kernel = std::get_if<Kernel>(&op.action);
      if (kernel == nullptr) continue;
      for (Operand& operand : kernel->operands) {
        if (operand.access == Access::kUpdate && is_first(operand.at)) operand.access = Access::kWrite;
      }
    }
  }
}

LayerCode build(const Context& context, const Layer& layer, const Variant& variant) {
  Builder b(context, layer, variant, std::string(kKindNames[static_cast<int>(layer.kind)]));
  const Matrix y = layer.body->root->forward(b, b.inputs.empty() ? Matrix{} : b.inputs.front());
  add_sharding_traffic(b);
  if (variant.offloaded) b.tape.offload_all();
  if (variant.output_gradient)
    b.tape.set_gradient(y, b.tape.port({Port::Kind::kOutputGradient}, y.rows, y.width, y.dtype));
  if (variant.output_gradient || layer.kind == Kind::kHead || layer.kind == Kind::kOpaque) {
    const bool per_op = variant.recompute == Recompute::Kind::kPerOp;
    if (per_op) b.tape.keep_results_of(Work::Kind::kAttention);
    b.tape.run_backward(per_op || variant.recompute == Recompute::Kind::kFull, context.behaviour.recompute_whole);
    for (std::int32_t i = 0; i < std::ssize(b.inputs); ++i) {
      if (variant.inputs[i].gradient) expose_gradient(b, i);
    }
  }
  if (y) b.tape.expose(y, {Port::Kind::kOutput});
  LayerCode code = b.tape.finish();
  if (context.behaviour.fresh_gradients) overwrite_gradients(code);
  for (int pass = 0; pass < kPasses; ++pass)
    code.issue_s[pass] = issue_seconds(code.ops[pass], context, runs_as_block(layer));
  return code;
}

}  // namespace

const LayerCode& LayerLibrary::code(const Layer& layer, const Variant& variant) {
  const auto [entry, fresh] = built_[layer.body.get()].try_emplace(variant);
  if (fresh) entry->second = build(context_, layer, variant);
  return entry->second;
}

Variant::Input LayerLibrary::output_of(const Layer& layer) const {
  if (layer.kind == Kind::kHead) return {};
  const DType dtype = layer.dtype.value_or(context_.dtype);
  const bool by_token = layer.kind != Kind::kOpaque && layer.kind != Kind::kRotary;
  const std::int64_t count = by_token ? context_.rows() * layer.output.back().times
                                      : elements(layer.output_shape(context_.micro, context_.seq / context_.cp.size));
  return {count * size_of(dtype), dtype};
}

}  // namespace meshwright::nn
