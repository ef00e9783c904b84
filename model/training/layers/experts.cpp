#include <cmath>

#include "model/training/layers/operators.h"

// Routing is taken to be even: every expert gets the same number of tokens.
namespace meshwright::training {
namespace {

/// One product for each of the rank's experts.
Matrix grouped_linear(LayerBuilder& b, const Matrix& x, Role role, std::int64_t outputs) {
  const std::int64_t experts = b.setting.sizes().experts->count / b.setting.teams.expert.size;
  const Weight weight = b.hold(
      {{.parameter = b.layer.find(role), .store = Store::kExpert, .whole = {experts * outputs, x.width}}}, x.width);
  const std::int64_t rows = divide_up(x.rows, experts);
  const DType arithmetic = b.setting.job.quantized() ? DType::kFloat8E4M3 : b.dtype;
  const auto product = [=, &b](std::vector<Operand> operands, std::int64_t m, std::int64_t n, std::int64_t k) {
    const double slowdown = arithmetic == b.dtype ? 1 : b.setting.framework().fp8_slowdown;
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

Matrix routed_mlp(LayerBuilder& b, const Matrix& x) {
  const Teams& teams = b.setting.teams;
  const Experts& experts = *b.setting.sizes().experts;
  // Each tensor-parallel rank routes its own share of the tokens, with sequence parallelism or without.
  const std::int64_t tokens = divide_up(b.tokens, teams.tensor.size);
  const Matrix choices =
      timed_operator(b, "route", {linear(b, x, {Role::kRouter}, Cut::kNone)}, tokens, experts.per_token, true);
  const std::int64_t copies = round_up(tokens * experts.per_token, teams.expert.size);
  const std::int64_t sent =
      round_up(std::llround(static_cast<double>(copies) * b.setting.pace.dispatch_share), teams.expert.size);
  Matrix routed = timed_operator(b, "permute", {x}, sent, x.width, false);
  routed = exchange(b, CollectiveKind::kAllToAll, teams.expert, routed);
  if (sent < copies) routed = timed_operator(b, "spread", {routed}, copies, x.width, false);
  routed = exchange(b, CollectiveKind::kAllGather, teams.expert_tensor, routed);
  routed = grouped_linear(b, routed, Role::kExpertUp, 2 * divide_up(experts.intermediate, teams.expert_tensor.size));
  routed = grouped_linear(b, activation(b, routed), Role::kExpertDown, x.width);
  routed = exchange(b, CollectiveKind::kReduceScatter, teams.expert_tensor, routed);
  if (sent < copies) routed = timed_operator(b, "combine", {routed}, sent, x.width, false);
  routed = exchange(b, CollectiveKind::kAllToAll, teams.expert, routed);
  Matrix y = timed_operator(b, "unpermute", {routed, choices}, tokens, x.width, true);
  if (y.rows != x.rows) {
    y = exchange(b, CollectiveKind::kAllGather, teams.tensor, y);
    if (y.rows != x.rows) y = timed_operator(b, "trim", {y}, x.rows, x.width, false);
  }
  return experts.shared_intermediate > 0 ? add(b, y, dense_mlp(b, x)) : y;
}

}  // namespace meshwright::training
