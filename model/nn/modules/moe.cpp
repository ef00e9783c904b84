#include "model/nn/modules/moe.h"

#include "model/nn/modules/experts.h"
#include "model/nn/operators.h"
#include "model/plan/kernels.h"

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

/// Without sequence parallelism, every tensor-parallel rank has all tokens. This gives a rank its own share of them, or
/// `back`, all again.
Matrix move_share(Builder& b, const Matrix& x, bool back) {
  const ProcessGroup& group = b.context.tp;
  if (back) {
    Matrix all = b.collective(CollectiveKind::kAllGather, group, x);
    all.rows = b.tokens;
    return all;
  }
  const Matrix own = b.tape.variable("own_tokens", divide_up(x.rows, group.size), x.width, x.dtype);
  Matrix even = x;
  if (x.rows % group.size != 0) {
    even = b.tape.variable("padded", own.rows * group.size, x.width, x.dtype);
    b.tape.add({Copy{
        .moves = {{.to = even.at, .run = even.elements()}}, .from_dtype = x.dtype, .to_dtype = x.dtype, .fill = 0}});
    b.copy_columns(x, 0, even, 0, x.width);
  }
  even.at.shift = b.shift_along(group, own.bytes());
  b.tape.add({Copy{{{even.at, own.at, own.elements()}}, x.dtype, x.dtype}});
  return own;
}

Matrix share_tokens(Builder& b, const Matrix& x, bool back) {
  if (!b.context.tp || b.context.sequence_parallel) return x;
  return with_mirror(b, x, back, [&b](const Matrix& from, bool gathers) { return move_share(b, from, gathers); });
}

/// Gives the routes of model/plan/kernels.h. The auxiliary loss is that of Switch Transformer, for each microbatch: the
/// number of experts, times the sum over them of their share of the choices and their mean probability.
Matrix choose_experts(Builder& b, const Routing& routing, const Matrix& logits, const Matrix& bias) {
  const Context& context = b.context;
  const Matrix scores = b.tape.variable("scores", logits.rows, routing.experts, DType::kFloat32);
  const Matrix routes = b.tape.variable("routes", logits.rows, 2 * routing.per_token, DType::kFloat32);
  const std::vector<std::int64_t> integers = {logits.rows,
                                              routing.experts,
                                              routing.per_token,
                                              routing.sigmoid,
                                              routing.normalize,
                                              routing.groups,
                                              routing.groups_per_token,
                                              routing.group_top,
                                              context.moe.routing == MoeOptions::Routing::kBalanced};
  std::vector<Operand> operands = {logits.read(), scores.write(), routes.write()};
  if (bias) operands.push_back(bias.read());
  b.kernel(kernels::kRoute, std::move(operands), integers, {routing.scale});
  Matrix counts;
  if (context.moe.aux_loss > 0) {
    counts = b.tape.variable("choices", 1, routing.experts, DType::kFloat32);
    b.kernel(kernels::kCountTokens, {routes.read(), counts.write()}, integers);
    for (const ProcessGroup& group : {context.tp, context.cp})
      counts = b.collective(CollectiveKind::kAllReduce, group, counts);
  }
  b.tape.on_backward([=, &b, &context] {
    const Matrix dlogits = b.tape.like(logits, "d_logits");
    std::vector<Operand> all = {scores.read(), routes.read(), b.tape.gradient(routes).read(), dlogits.write()};
    if (counts)
      all.insert(all.end(), {counts.read(), b.tape.port({Port::Kind::kLossScale}, 1, 1, DType::kFloat32).read()});
    const auto choices = static_cast<double>(context.micro * context.seq * routing.per_token);
    const double share =
        static_cast<double>(routing.experts) / choices / static_cast<double>(context.sequences * context.seq);
    b.kernel(kernels::kRouteBackward, std::move(all), integers, {routing.scale, context.moe.aux_loss * share});
    b.contribute(logits, dlogits);
  });
  return routes;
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
  for (const Parameter& scale : config.router_scales) b.hold({b.part_of(scale)}, 1);
  const Matrix bias = config.correction_bias ? b.hold({b.part_of(*config.correction_bias)}, 1).value : Matrix{};
  const Matrix routes = choose_experts(b, config.routing, share_tokens(b, router.forward(b, x), false), bias);
  const Matrix tokens = share_tokens(b, config.to_latent ? config.to_latent->forward(b, x) : x, false);
  const Dispatch dispatch(b, config.routing, routes);
  const Matrix y = share_tokens(b, dispatch.combine(run_experts(b, *this, dispatch, dispatch.dispatch(tokens))), true);
  return config.from_latent ? config.from_latent->forward(b, y) : y;
}

Matrix Moe::forward(Builder& b, const Matrix& x) const {
  return b.checkpoint_if(BlockPart::kMoe, [&] {
    const Matrix y = route(b, x);
    if (!shared) return y;
    Matrix term = b.checkpoint_if(BlockPart::kSharedExperts, [&] { return shared->forward(b, x, /*droppable=*/true); });
    if (config.shared_gate)
      term = timed_operator(b, "shared_gate", {term, config.shared_gate->forward(b, x)}, term.rows, term.width, true);
    return add(b, y, term);
  });
}

std::string Moe::lacks_kernels() const {
  if (config.storage != Storage::kApart || inputs.size() != 2)
    return "experts that are stored stacked or fused have no real kernels";
  if (input_bias || down_bias) return "experts with biases have no real kernels";
  if (config.shared_gate || !config.router_scales.empty())
    return "gated shared experts and scaled routers have no real kernels";
  return "";
}

}  // namespace meshwright::nn
