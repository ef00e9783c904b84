#include "model/nn/modules/norm.h"

#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

/// A float for each row, summed over the tensor-parallel ranks.
Operand summed_over_ranks(Builder& b, const Matrix& x) {
  const Matrix own = b.tape.variable("squares", x.rows, 1, DType::kFloat32);
  b.kernel("row_sums", {x.read(), own.write()});
  return b.collective(CollectiveKind::kAllReduce, b.context.tp, own).read();
}

}  // namespace

Norm::Norm(const std::string& name, std::int64_t its_width, const NormStyle& its_style)
    : width(its_width), style(its_style) {
  const std::string stem = name.empty() ? "" : name + ".";
  if (style.weight) weight = {.name = stem + "weight", .use = Parameter::Use::kScale, .shape = {width}};
  if (style.bias) bias = {.name = stem + "bias", .use = Parameter::Use::kBias, .shape = {width}};
}

Norm Norm::of_each_head(const std::string& name, std::int64_t head_dim, const NormStyle& style) {
  Norm norm(name, head_dim, style);
  norm.on_heads = true;
  return norm;
}

Norm Norm::sharded(const std::string& name, const TensorSharding::Section& heads, std::int64_t width,
                   const NormStyle& style) {
  Norm norm = of_each_head(name, width, style);
  norm.weight = {
      .name = name + ".weight", .use = Parameter::Use::kScale, .shape = {heads.size}, .sharding = {0, {heads}}};
  return norm;
}

Matrix Norm::forward(Builder& b, const Matrix& x) const {
  const bool spans_ranks = width > x.width;
  const std::int64_t run = std::min(width, x.width), rows = x.elements() / run;
  std::vector<HeldTensor> parts;
  for (const auto* part : {&weight, &bias}) {
    if (*part) parts.push_back(b.part_of(**part, on_heads ? Store::kPartialGradient : b.replicated_store()));
  }
  const Weight held = parts.empty() ? Weight{} : b.hold(std::move(parts), run);
  const Matrix y = b.tape.like(x, "normed");
  const Matrix inverse = b.tape.variable("inverse", rows, style.centred ? 2 : 1, DType::kFloat32);
  // The input and the weight, if any, lead the operands.
  const auto run_kernel = [=, &b](std::string_view name, std::vector<Operand> operands, const Matrix& summed,
                                  std::vector<double> reals) {
    if (held.value) operands.insert(operands.begin(), held.value.read());
    operands.insert(operands.begin(), x.read());
    if (spans_ranks) operands.push_back(summed_over_ranks(b, summed));
    b.kernel(name, std::move(operands), {rows, run}, std::move(reals));
  };
  run_kernel(style.centred ? "layer_norm" : kernels::kRmsNorm, {y.write(), inverse.write()}, x, {style.epsilon});
  b.forget_if_selective(y);
  if (!b.context.behaviour.fused_norm && !style.centred) {
    const std::int64_t wider = size_of(DType::kFloat32) - size_of(x.dtype);
    extra_traffic(b, 0, static_cast<double>(x.elements() * (wider + (held.gradient ? size_of(x.dtype) : 0))));
  }
  b.tape.on_backward([=, &b, centred = style.centred] {
    const Matrix dy = b.tape.gradient(y), dx = b.tape.like(x, "d_norm");
    run_kernel(centred ? "layer_norm_backward" : kernels::kRmsNormBackward, {inverse.read(), dy.read(), dx.write()}, dy,
               {});
    if (held.gradient) {
      // Where the addition must wait for the weights' pass, the small term waits, and not the two hidden states.
      const bool waits = b.context.transient_gradients && b.variant.split_backward;
      const Matrix term = waits ? b.tape.like(held.gradient, "d_weight") : held.gradient;
      if (waits) {
        b.tape.add({Copy{.moves = {{.to = term.at, .run = term.elements()}},
                         .from_dtype = term.dtype,
                         .to_dtype = term.dtype,
                         .fill = 0}});
      }
      b.kernel(centred ? "layer_norm_gradient" : kernels::kRmsNormGradient,
               {x.read(), inverse.read(), dy.read(), term.update()}, {rows, run});
      if (waits) b.for_small_weights([&] { b.copy_columns(term, 0, held.gradient, 0, term.width, /*add=*/true); });
    }
    b.contribute(x, dx);
  });
  return y;
}

}  // namespace meshwright::nn
