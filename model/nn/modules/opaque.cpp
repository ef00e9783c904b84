#include "model/nn/modules/opaque.h"

#include <algorithm>
#include <cmath>

#include "model/nn/builder.h"

namespace meshwright::nn {
namespace {

Work work_of(const Opaque::TracedKernel& kernel, DType dtype, double growth, double widening) {
  using Grows = Opaque::TracedKernel::Grows;
  const auto size = [&](Grows which, std::int64_t traced) {
    return kernel.grows == which ? static_cast<std::int64_t>(std::ceil(static_cast<double>(traced) * growth)) : traced;
  };
  const double share = kernel.grows == Grows::kNothing ? 1 : growth;
  const auto [batch, m, n, k] = kernel.shape;
  return {kernel.kind,
          dtype,
          kernel.flops * share,
          (kernel.bytes * share + kernel.fixed_bytes) * widening,
          size(Grows::kBatch, batch),
          size(Grows::kM, m),
          n,
          size(Grows::kK, k)};
}

/// A block's linear layer runs in the job's quantised precision. Each pass but the weights' quantises a new operand.
void quantize(Builder& b, Work& work, Pass pass) {
  const Overheads& overheads = b.context.overheads;
  const auto add = [&](std::string_view name, std::int64_t rows, std::int64_t columns) {
    const double bytes = static_cast<double>(rows) * static_cast<double>(columns) * overheads.quantize_traffic;
    b.kernel(name, {}, {}, {}, {.bytes = bytes, .launches = 2}, /*pinned=*/true);
  };
  if (pass != Pass::kWeight) add("traced quantize", work.m, work.k);
  if (pass != Pass::kWeight && overheads.quantizes_weights) add("traced quantize_weight", work.k, work.n);
  work.dtype = DType::kFloat8E4M3;
  work.slowdown = overheads.quantized_slowdown;
}

}  // namespace

bool Opaque::Costs::is_traced_block() const {
  return std::ranges::count(kernels[0], Work::Kind::kMatmul, &TracedKernel::kind) > 1;
}

bool is_traced(const Network& network) {
  return std::ranges::any_of(network.bodies, [](const auto& body) {
    const auto* opaque = body->template find<Opaque>();
    return opaque != nullptr && opaque->costs.is_traced();
  });
}

bool runs_as_block(const Layer& layer) {
  return layer.kind == Layer::Kind::kOpaque ? layer.find<Opaque>()->costs.is_traced_block()
                                            : layer.is_transformer_block();
}

Opaque::Opaque(const Costs& its_costs) : costs(its_costs) {
  if (costs.parameters > 0) weight = {.name = "weight", .shape = {costs.parameters}};
  if (costs.frozen_parameters > 0) frozen = {.name = "frozen", .shape = {costs.frozen_parameters}, .frozen = true};
}

Matrix Opaque::forward(Builder& b, const Matrix& /*x*/) const {
  const Weight held = weight ? b.hold({b.part_of(*weight, Store::kSharded)}, 1) : Weight{};
  const Weight fixed = frozen ? b.hold({b.part_of(*frozen, Store::kSharded)}, 1) : Weight{};
  const double widening =
      static_cast<double>(size_of(b.dtype)) / static_cast<double>(size_of(costs.dtype.value_or(b.dtype)));
  const double growth = static_cast<double>(b.context.micro) / static_cast<double>(costs.micro);
  const Matrix y = b.tape.variable("output", 1, elements(b.layer.output_shape(b.context.micro, b.context.seq)),
                                   b.layer.dtype.value_or(b.dtype));
  const auto kept_bytes = static_cast<std::int64_t>(static_cast<double>(costs.activation_bytes) * growth * widening);
  const Matrix kept = b.tape.variable("activations", 1, kept_bytes, DType::kUInt8);
  const bool quantizes = b.context.quantized() && costs.is_traced_block();
  const auto run = [=, this, &b](std::string_view name, std::vector<Operand> operands, Pass pass) {
    for (const Matrix& input : b.inputs) operands.push_back(input.read());
    std::erase_if(operands, [](const Operand& operand) { return operand.bytes == 0; });
    const std::vector<TracedKernel>& traced = costs.kernels[static_cast<int>(pass)];
    for (const TracedKernel& kernel : traced) {
      const bool last = &kernel == &traced.back();
      Work work = work_of(kernel, b.dtype, growth, widening);
      if (work.kind == Work::Kind::kAttention) work.slowdown = b.context.overheads.attention_slowdown;
      if (kernel.elementwise) work.bytes *= b.context.behaviour.elementwise_traffic;
      if (quantizes && work.kind == Work::Kind::kMatmul && kernel.grows != TracedKernel::Grows::kBatch)
        quantize(b, work, pass);
      b.kernel(kernel.name, last ? operands : std::vector<Operand>(), {}, {}, work, /*pinned=*/true);
    }
    if (!traced.empty()) return;
    const double flops = costs.flops[static_cast<int>(pass)] * growth;
    const Work work = flops > 0 ? Work{Work::Kind::kMatmul, b.dtype, flops, traffic_of(operands)}
                                : Work{.seconds = costs.seconds[static_cast<int>(pass)] * growth};
    b.kernel(name, std::move(operands), {}, {}, work, /*pinned=*/true);
  };
  run("forward", {y.write(), kept.write(), held.value.read(), fixed.value.read()}, Pass::kForward);
  b.tape.on_backward([=, this, &b] {
    const Matrix dy = b.tape.gradient(y);
    std::vector<Operand> operands = {dy.read(), kept.read(), held.value.read(), fixed.value.read()};
    bool needed = bool(held.gradient);
    for (std::size_t i = 0; i < b.inputs.size(); ++i) {
      if (!b.variant.inputs[i].gradient) continue;
      b.contribute(b.inputs[i], b.tape.like(b.inputs[i], "d_input"));
      operands.push_back(b.tape.gradient(b.inputs[i]).write());
      needed = true;
    }
    if (needed) run("backward_input", std::move(operands), Pass::kInput);
    if (held.gradient || (needed && costs.seconds[static_cast<int>(Pass::kWeight)] > 0))
      b.tape.for_weights([&] { run("backward_weight", {dy.read(), held.gradient.update()}, Pass::kWeight); });
  });
  return y;
}

}  // namespace meshwright::nn
