#include "model/nn/modules/experts.h"

#include <cmath>
#include <span>

#include "model/nn/operators.h"
#include "model/plan/kernel_signature.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

enum class Form : std::uint8_t { kForward, kInputGradient, kWeightGradient };

/// The rank's matrices, each [outputs, inputs], and the rows that they work on.
struct Groups {
  std::int64_t count = 0;
  Matrix sizes;
  Rows rows;
};

bool fuses(const Builder& b) { return b.context.moe.kernels == MoeOptions::Kernels::kFused; }

/// The last rank's share may be short only where the group is the tensor-parallel one.
std::int64_t share_of(const Builder& b, std::int64_t size) {
  return b.context.etp.size == b.context.tp.size ? b.share(size) : divide_up(size, b.context.etp.size);
}

/// Expert by expert, and for each its parameters in turn.
Weight hold_experts(Builder& b, std::span<const Parameter> parameters, std::int64_t experts, std::int64_t outputs,
                    std::int64_t inputs) {
  const Parameter& first = parameters.front();
  if (first.copies != first.experts || first.shape.size() != 2 || first.transposed)
    return b.hold({{.parameter = &first, .store = Store::kExpert, .whole = {experts * outputs, inputs}}}, inputs);
  std::vector<HeldTensor> parts;
  for (std::int32_t expert = 0; expert < experts; ++expert) {
    for (const Parameter& parameter : parameters) {
      const std::int32_t dim = parameter.sharding.dim;
      const auto sections = std::ssize(parameter.sharding.sections);
      const std::int64_t size = parameter.shape[dim] / sections;
      parts.push_back({.parameter = &parameter,
                       .store = Store::kExpert,
                       .whole = parameter.shape,
                       .sharded_dim = dim,
                       .stride = sections * divide_up(size, b.context.etp.size),
                       .count = sections * share_of(b, size),
                       .expert = expert});
    }
  }
  return b.hold(std::move(parts), inputs);
}

void multiply(Builder& b, const Groups& groups, const Matrix& x, const Matrix& weights, const Matrix& y, Form form,
              bool adds = false) {
  const MoeOptions::Kernels kind = b.context.moe.kernels;
  const std::int64_t at_once = kind == MoeOptions::Kernels::kSequential ? 1 : groups.count, n = y.width, k = x.width;
  const DType arithmetic = (form == Form::kInputGradient ? y : x).dtype;
  // The work is that of the rows that are expected, and the operands have room for the most.
  const std::int64_t expected = std::max<std::int64_t>(1, std::llround(groups.rows.expected));
  const std::array<std::int64_t, 7> integers = {expected, groups.count, n, k, static_cast<std::int64_t>(form),
                                                0,        at_once};
  Work work = kernels::work_of(kernels::kGroupedMatmul, {}, integers, arithmetic);
  const double part = static_cast<double>(at_once) / static_cast<double>(groups.count);
  work.flops = 2 * groups.rows.expected * static_cast<double>(n * k) * part;
  work.bytes = part * (groups.rows.share() * static_cast<double>(x.bytes() + y.bytes()) +
                       static_cast<double>(weights.bytes()) * (adds ? 2 : 1));
  work.launches = kind == MoeOptions::Kernels::kGrouped ? static_cast<std::int32_t>(groups.count) : 1;
  if (size_of(arithmetic) == 1) work.slowdown = b.context.overheads.quantized_slowdown;
  for (std::int64_t first = 0; first < groups.count; first += at_once) {
    std::vector<Operand> operands = {x.read(), weights.read(), y.read()};
    Operand& result = operands[form == Form::kForward ? 2 : form == Form::kInputGradient ? 0 : 1];
    result.access = adds || (first > 0 && form != Form::kWeightGradient) ? Access::kUpdate : Access::kWrite;
    if (groups.sizes)
      operands.push_back({groups.sizes.at, groups.sizes.bytes(), DType::kInt32, Access::kRead, /*sizes=*/true});
    b.kernel(kernels::kGroupedMatmul, std::move(operands),
             {{x.rows}, {groups.count}, {n}, {k}, {integers[4]}, {first}, {at_once}}, {}, work);
  }
}

/// `input` is `x` as the matmul takes it.
Matrix grouped_linear(Builder& b, const Groups& groups, const Matrix& x, const Matrix& input, const Weight& weight) {
  const Matrix y = b.tape.variable("experts", x.rows, weight.value.rows / groups.count, b.dtype);
  if (b.context.precision == Precision::kNvFp4) b.tape.forget(input);  // its packed form stays
  multiply(b, groups, input, weight.value, y, Form::kForward);
  b.tape.on_backward([=, &b] {
    const Matrix dy = quantized(b, b.tape.gradient(y)), dx = b.tape.like(x, "d_experts");
    multiply(b, groups, dx, weight.value, dy, Form::kInputGradient);
    b.contribute(x, dx);
    if (!weight.gradient) return;
    b.tape.for_weights([&] {
      if (b.context.behaviour.fused_accumulation)
        return multiply(b, groups, input, weight.gradient, dy, Form::kWeightGradient, /*adds=*/true);
      const Matrix term = b.tape.variable("d_weight", weight.value.rows, weight.value.width, b.dtype);
      multiply(b, groups, input, term, dy, Form::kWeightGradient);
      b.copy_columns(term, 0, weight.gradient, 0, term.width, /*add=*/true);
    });
  });
  return y;
}

/// The router's weights go in here, so that the experts' outputs need not be kept.
Matrix activate(Builder& b, const Activation& activation, const Dispatch& dispatch, const Matrix& x) {
  const Matrix routes = dispatch.routes(),
               y = b.tape.variable("gated", x.rows, activation.gated ? x.width / 2 : x.width, x.dtype);
  const bool weighted = !dispatch.weighs(), known = activation.is_swiglu();
  const std::vector<std::int64_t> integers = {y.rows, y.width, weighted, !dispatch.sizes()};
  if (activation.gated && !b.context.behaviour.fused_activation) extra_traffic(b, 0, static_cast<double>(y.bytes()));
  // Fused kernels apply it as they write the product.
  const double share = fuses(b) ? 0 : dispatch.rows().share();
  sparse_kernel(b, known ? kernels::kExpertSwiglu : "activation", {x.read(), routes.read(), y.write()}, integers,
                share);
  b.tape.on_backward([=, &b] {
    const Matrix dx = b.tape.like(x, "d_gate_up"), droutes = b.tape.like(routes, "d_routes");
    sparse_kernel(b, known ? kernels::kExpertSwigluBackward : "activation_backward",
                  {x.read(), routes.read(), b.tape.gradient(y).read(), dx.write(), droutes.write()}, integers, share);
    b.contribute(x, dx);
    if (weighted) b.contribute(routes, droutes);
  });
  return y;
}

/// Each expert's last bias is scaled by the routing weights and added in float32, and the pieces are joined.
void add_biases(Builder& b, const Groups& groups, const Matrix& y) {
  constexpr double kForwardBytes = 30, kBackwardBytes = 40;  // for each element
  const auto sweep = [=, &b](double bytes) {
    const Work work{.bytes = bytes * groups.rows.expected * static_cast<double>(y.width),
                    .launches = static_cast<std::int32_t>(3 * groups.count)};
    b.kernel("expert_bias", {}, {}, {}, work, /*pinned=*/true);
  };
  sweep(kForwardBytes);
  b.tape.on_backward([sweep] { sweep(kBackwardBytes); });
}

}  // namespace

Matrix run_experts(Builder& b, const Moe& moe, const Dispatch& dispatch, const Matrix& x) {
  const Groups groups{moe.config.routing.experts / b.context.ep.size, dispatch.sizes(), dispatch.rows()};
  const Activation& activation = moe.config.expert.activation;
  const std::int64_t width = share_of(b, moe.config.expert.width), outputs = (activation.gated ? 2 : 1) * width;
  const Weight up = hold_experts(b, moe.inputs, groups.count, outputs, x.width);
  const Weight down = hold_experts(b, {&moe.down, 1}, groups.count, x.width, width);
  if (moe.input_bias) hold_experts(b, {&*moe.input_bias, 1}, groups.count, 1, outputs);
  if (moe.down_bias) hold_experts(b, {&*moe.down_bias, 1}, groups.count, 1, x.width);

  const Matrix input = quantized(b, x), hidden = grouped_linear(b, groups, x, input, up);
  const Matrix activated = activate(b, activation, dispatch, hidden);
  b.offload_input_of(BlockPart::kExpertFc1, input);
  b.offload_input_of(BlockPart::kMoeActivation, hidden);
  b.forget_if_selective(activated);
  if (b.recomputes(BlockPart::kMoeActivation)) b.tape.forget(activated);
  const Matrix y = grouped_linear(b, groups, activated, quantized(b, activated, fuses(b)), down);
  if (moe.down_bias) add_biases(b, groups, y);
  return y;
}

}  // namespace meshwright::nn
