#include "model/nn/modules/opaque.h"

#include "model/nn/builder.h"

namespace meshwright::nn {

Opaque::Opaque(const Costs& its_costs) : costs(its_costs) {
  if (costs.parameters > 0) weight = {.name = "weight", .shape = {costs.parameters}};
}

Matrix Opaque::forward(Builder& b, const Matrix& /*x*/) const {
  const Weight held = weight ? b.hold({b.part_of(*weight, Store::kSplit)}, 1) : Weight{};
  const double growth = static_cast<double>(b.context.micro) / static_cast<double>(costs.micro);
  const Matrix y = b.tape.variable("output", 1, elements(b.layer.output_shape(b.context.micro, b.context.seq)),
                                   b.layer.dtype.value_or(b.dtype));
  const auto kept_bytes = static_cast<std::int64_t>(static_cast<double>(costs.activation_bytes) * growth);
  const Matrix kept = b.tape.variable("activations", 1, kept_bytes, DType::kUInt8);
  const auto run = [=, this, &b](std::string_view name, std::vector<Operand> operands, Pass pass) {
    for (const Matrix& input : b.inputs) operands.push_back(input.read());
    std::erase_if(operands, [](const Operand& operand) { return operand.bytes == 0; });
    const double flops = costs.flops[static_cast<int>(pass)] * growth;
    const Work work = flops > 0 ? Work{Work::Kind::kMatmul, b.dtype, flops, traffic_of(operands)}
                                : Work{.seconds = costs.seconds[static_cast<int>(pass)] * growth};
    b.kernel(name, std::move(operands), {}, {}, work, /*pinned=*/true);
  };
  run("forward", {y.write(), kept.write(), held.value.read()}, Pass::kForward);
  b.tape.on_backward([=, this, &b] {
    const Matrix dy = b.tape.gradient(y);
    std::vector<Operand> operands = {dy.read(), kept.read(), held.value.read()};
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
