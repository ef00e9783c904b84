#include "model/nn/modules/moe.h"

#include <cmath>

#include "model/nn/operators.h"

// Routing is taken to be even: every expert gets the same number of tokens.
namespace meshwright::nn {
namespace {

/// One expert's parameter, as that of all of them.
Parameter for_all_experts(Parameter parameter, const Moe::Config& config) {
  parameter.experts = config.routing.experts;
  parameter.experts_per_token = config.routing.per_token;
  parameter.adaptable = false;
  parameter.sharding.interleaved = config.interleaved && parameter.sharding.sections.size() > 1;
  if (config.storage == Moe::Storage::kApart) {
    parameter.copies = parameter.experts;
    return parameter;
  }
  const bool bias = parameter.use == Parameter::Use::kBias;
  parameter.name = parameter.name.substr(0, parameter.name.rfind('.')) + (bias ? "_bias" : "");
  parameter.shape.insert(parameter.shape.begin(), parameter.experts);
  ++parameter.sharding.dim;
  return parameter;
}

/// One product for each of the rank's experts.
Matrix grouped_linear(Builder& b, const Matrix& x, const Parameter& matrices, const std::optional<Parameter>& bias,
                      std::int64_t outputs) {
  const std::int64_t experts = matrices.experts / b.context.ep.size;
  const Weight weight =
      b.hold({{.parameter = &matrices, .store = Store::kExpert, .whole = {experts * outputs, x.width}}}, x.width);
  if (bias) b.hold({{.parameter = &*bias, .store = Store::kExpert, .whole = {experts, outputs}}}, outputs);
  const std::int64_t rows = divide_up(x.rows, experts);
  const DType arithmetic = b.context.quantized() ? DType::kFloat8E4M3 : b.dtype;
  const auto product = [=, &b](std::vector<Operand> operands, std::int64_t m, std::int64_t n, std::int64_t k) {
    const double slowdown = arithmetic == b.dtype ? 1 : b.context.behaviour.fp8_slowdown;
    b.kernel("grouped_matmul", std::move(operands), {}, {},
             scaled(matmul_work(experts, m, n, k, arithmetic), slowdown));
  };
  const Matrix y = b.tape.variable("experts", x.rows, outputs, b.dtype);
  product({x.read(), weight.value.read(), y.write()}, rows, outputs, x.width);
  b.tape.on_backward([=, &b] {
    const Matrix dy = b.tape.gradient(y), dx = b.tape.like(x, "d_experts");
    product({dy.read(), weight.value.read(), dx.write()}, rows, x.width, outputs);
    if (weight.gradient)
      b.tape.for_weights([&] { product({dy.read(), x.read(), weight.gradient.update()}, outputs, x.width, rows); });
    b.contribute(x, dx);
  });
  return y;
}

}  // namespace

Moe::Moe(const Config& its_config)
    : config(its_config),
      router(Linear::replicated(config.router_name, config.routing.experts, config.hidden, config.router_bias)) {
  router.weight.adaptable = false;
  Mlp::Config one = config.expert;
  if (config.storage == Storage::kApart) {
    one.name += ".*";
  } else {
    one.gate_name.clear();
    one.transposed = config.storage == Storage::kStackedTransposed;
  }
  const Mlp expert(one);
  for (const Linear& layer : expert.inputs) inputs.push_back(for_all_experts(layer.weight, config));
  down = for_all_experts(expert.down.weight, config);
  if (const auto& bias = expert.inputs.back().bias) input_bias = for_all_experts(*bias, config);
  if (const auto& bias = expert.down.bias) down_bias = for_all_experts(*bias, config);
  if (config.shared) shared.emplace(*config.shared);
}

Matrix Moe::route(Builder& b, const Matrix& x) const {
  const Context& context = b.context;
  const std::int64_t per_token = config.routing.per_token;
  // Each tensor-parallel rank routes its own share of the tokens, with sequence parallelism or without.
  const std::int64_t tokens = divide_up(b.tokens, context.tp.size);
  for (const Parameter& scale : config.router_scales) b.hold({b.part_of(scale)}, 1);
  if (const auto& bias = config.correction_bias; bias && !bias->buffer) b.hold({b.part_of(*bias)}, 1);
  const Matrix choices = timed_operator(b, "route", {router.forward(b, x)}, tokens, per_token, true);
  const std::int64_t copies = round_up(tokens * per_token, context.ep.size);
  const std::int64_t sent =
      round_up(std::llround(static_cast<double>(copies) * context.pace.dispatch_share), context.ep.size);
  const Matrix narrow = config.to_latent ? config.to_latent->forward(b, x) : x;
  const std::int64_t width = narrow.width;
  Matrix routed = timed_operator(b, "permute", {narrow}, sent, width, false);
  routed = exchange(b, CollectiveKind::kAllToAll, context.ep, routed);
  if (sent < copies) routed = timed_operator(b, "spread", {routed}, copies, width, false);
  routed = exchange(b, CollectiveKind::kAllGather, context.etp, routed);
  const Activation& activation = config.expert.activation;
  routed = grouped_linear(b, routed, inputs.back(), input_bias,
                          (activation.gated ? 2 : 1) * divide_up(config.expert.width, context.etp.size));
  routed = activation.forward(b, routed);
  b.forget_if_selective(routed);
  routed = grouped_linear(b, routed, down, down_bias, width);
  routed = exchange(b, CollectiveKind::kReduceScatter, context.etp, routed);
  if (sent < copies) routed = timed_operator(b, "combine", {routed}, sent, width, false);
  routed = exchange(b, CollectiveKind::kAllToAll, context.ep, routed);
  Matrix y = timed_operator(b, "unpermute", {routed, choices}, tokens, width, true);
  if (y.rows != x.rows) {
    y = exchange(b, CollectiveKind::kAllGather, context.tp, y);
    if (y.rows != x.rows) y = timed_operator(b, "trim", {y}, x.rows, width, false);
  }
  return config.from_latent ? config.from_latent->forward(b, y) : y;
}

Matrix Moe::forward(Builder& b, const Matrix& x) const {
  const Matrix y = route(b, x);
  if (!shared) return y;
  Matrix term = shared->forward(b, x, /*droppable=*/true);
  if (config.shared_gate)
    term = timed_operator(b, "shared_gate", {term, config.shared_gate->forward(b, x)}, term.rows, term.width, true);
  return add(b, y, term);
}

}  // namespace meshwright::nn
