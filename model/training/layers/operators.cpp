#include "model/training/layers/operators.h"

#include "model/plan/kernels.h"

namespace meshwright::training {
namespace {

/// Selective recomputation keeps no attention scores. Fused attention has none, and there it drops the results of norms
/// and activations, which are as cheap to compute again.
void forget_if_selective(LayerBuilder& b, const Matrix& matrix) {
  if (b.variant.recompute == Recompute::Kind::kSelective && b.setting.job.flash_attention) b.tape.forget(matrix);
}

Move columns(const Matrix& whole, std::int64_t column, const Matrix& part, bool into_whole) {
  const Address inside = whole.at + column * size_of(whole.dtype);
  if (into_whole) return {part.at, inside, part.width, {{part.rows, part.width, whole.width}}};
  return {inside, part.at, part.width, {{part.rows, whole.width, part.width}}};
}

void move_columns(LayerBuilder& b, const Matrix& whole, const std::vector<Matrix>& parts, bool into_whole) {
  Copy copy{.from_dtype = whole.dtype, .to_dtype = whole.dtype};
  std::int64_t column = 0;
  for (const Matrix& part : parts) {
    copy.moves.push_back(columns(whole, column, part, into_whole));
    column += part.width;
  }
  b.tape.add({std::move(copy)});
}

}  // namespace

Work matmul_work(std::int64_t batch, std::int64_t m, std::int64_t n, std::int64_t k, DType dtype) {
  const auto count = static_cast<double>(batch), rows = static_cast<double>(m), columns = static_cast<double>(n),
             depth = static_cast<double>(k);
  const double bytes = count * (rows * depth + depth * columns + rows * columns) * static_cast<double>(size_of(dtype));
  return {Work::Kind::kMatmul, dtype, 2 * count * rows * columns * depth, bytes, batch, m, n, k};
}

Work scaled(Work work, double factor) {
  work.flops *= factor;
  work.bytes *= factor;
  return work;
}

Matrix norm(LayerBuilder& b, const Matrix& x, Role role, Store store) {
  const Parameter& scale = *b.layer.find(role);
  const std::int64_t width = scale.shape[0], rows = x.elements() / width;
  std::vector<HeldTensor> parts = {b.whole(scale, store)};
  if (const Parameter* bias = b.layer.find(role, true)) parts.push_back(b.whole(*bias, store));
  const Weight weight = b.hold(std::move(parts), width);
  const bool centred = b.setting.sizes().layer_norm;
  const Matrix y = b.tape.like(x, "normed");
  const Matrix inverse = b.tape.variable("inverse", rows, centred ? 2 : 1, DType::kFloat32);
  b.kernel(centred ? "layer_norm" : kernels::kRmsNorm, {x.read(), weight.value.read(), y.write(), inverse.write()},
           {rows, width}, {b.setting.sizes().norm_epsilon});
  forget_if_selective(b, y);
  b.tape.on_backward([=, &b] {
    const Matrix dy = b.tape.gradient(y), dx = b.tape.like(x, "d_norm");
    b.kernel(centred ? "layer_norm_backward" : kernels::kRmsNormBackward,
             {x.read(), weight.value.read(), inverse.read(), dy.read(), dx.write()}, {rows, width});
    if (weight.gradient) {
      b.for_small_weights([&] {
        b.kernel(centred ? "layer_norm_gradient" : kernels::kRmsNormGradient,
                 {x.read(), inverse.read(), dy.read(), weight.gradient.update()}, {rows, width});
      });
    }
    b.contribute(x, dx);
  });
  return y;
}

Matrix add(LayerBuilder& b, const Matrix& x, const Matrix& y) {
  const Matrix sum = b.tape.like(x, "residual");
  b.kernel(kernels::kAdd, {x.read(), y.read(), sum.write()}, {sum.elements()});
  b.tape.on_backward([=, &b] {
    b.contribute(x, b.tape.gradient(sum));
    b.contribute(y, b.tape.gradient(sum));
  });
  return sum;
}

Matrix activation(LayerBuilder& b, const Matrix& x) {
  const bool droppable = b.layer.routed || b.setting.framework().selective_activation;
  if (!b.setting.sizes().gated_mlp) {
    const Matrix y = timed_operator(b, "gelu", {x}, x.rows, x.width, true);
    if (droppable) forget_if_selective(b, y);
    return y;
  }
  const Matrix y = b.tape.variable("gated", x.rows, x.width / 2, x.dtype);
  b.kernel(kernels::kSwiglu, {x.read(), y.write()}, {y.rows, y.width});
  if (droppable) forget_if_selective(b, y);
  b.tape.on_backward([=, &b] {
    const Matrix dx = b.tape.like(x, "d_gate_up");
    b.kernel(kernels::kSwigluBackward, {x.read(), b.tape.gradient(y).read(), dx.write()}, {y.rows, y.width});
    b.contribute(x, dx);
  });
  return y;
}

Matrix dropout(LayerBuilder& b, const Matrix& x, double rate) {
  if (rate == 0 || !b.setting.framework().dropout) return x;
  const Matrix y = b.tape.like(x, "dropped"), mask = b.tape.variable("mask", x.rows, x.width, DType::kBool);
  b.kernel("dropout", {x.read(), y.write(), mask.write()});
  b.tape.on_backward([=, &b] {
    const Matrix dx = b.tape.like(x, "d_dropout");
    b.kernel("dropout_backward", {b.tape.gradient(y).read(), mask.read(), dx.write()});
    b.contribute(x, dx);
  });
  return y;
}

std::vector<Matrix> split_columns(LayerBuilder& b, const Matrix& x, const std::vector<std::int64_t>& widths) {
  std::vector<Matrix> parts;
  for (const std::int64_t width : widths) parts.push_back(b.tape.variable("part", x.rows, width, x.dtype));
  move_columns(b, x, parts, false);
  b.tape.on_backward([=, &b] {
    std::vector<Matrix> gradients;
    for (const Matrix& part : parts) gradients.push_back(b.tape.gradient(part));
    const Matrix dx = b.tape.like(x, "d_joined");
    move_columns(b, dx, gradients, true);
    b.contribute(x, dx);
  });
  return parts;
}

Matrix join_columns(LayerBuilder& b, const std::vector<Matrix>& parts) {
  std::int64_t width = 0;
  for (const Matrix& part : parts) width += part.width;
  const Matrix y = b.tape.variable("joined", parts.front().rows, width, parts.front().dtype);
  move_columns(b, y, parts, true);
  b.tape.on_backward([=, &b] {
    std::vector<Matrix> gradients;
    for (const Matrix& part : parts) gradients.push_back(b.tape.like(part, "d_part"));
    move_columns(b, b.tape.gradient(y), gradients, false);
    for (std::size_t i = 0; i < parts.size(); ++i) b.contribute(parts[i], gradients[i]);
  });
  return y;
}

Matrix exchange(LayerBuilder& b, CollectiveKind kind, const Team& team, const Matrix& x) {
  if (!team) return x;
  const Matrix y = b.collective(kind, team, x);
  const CollectiveKind mirror = kind == CollectiveKind::kAllGather       ? CollectiveKind::kReduceScatter
                                : kind == CollectiveKind::kReduceScatter ? CollectiveKind::kAllGather
                                                                         : kind;
  b.tape.on_backward([=, &b] { b.contribute(x, b.collective(mirror, team, b.tape.gradient(y))); });
  return y;
}

Matrix timed_operator(LayerBuilder& b, const std::string& name, const std::vector<Matrix>& inputs, std::int64_t rows,
                      std::int64_t width, bool keeps_inputs) {
  const Matrix y = b.tape.variable(name, rows, width, b.dtype);
  std::vector<Operand> reads;
  for (const Matrix& input : inputs) reads.push_back(input.read());
  std::vector<Operand> operands = reads;
  operands.push_back(y.write());
  b.kernel(name, std::move(operands));
  if (!keeps_inputs) reads.clear();
  b.tape.on_backward([=, &b] {
    std::vector<Operand> backward = reads;
    backward.push_back(b.tape.gradient(y).read());
    std::vector<Matrix> gradients;
    for (const Matrix& input : inputs)
      backward.push_back(gradients.emplace_back(b.tape.like(input, "d_" + name)).write());
    b.kernel(name + "_backward", std::move(backward));
    for (std::size_t i = 0; i < inputs.size(); ++i) b.contribute(inputs[i], gradients[i]);
  });
  return y;
}

void overhead(LayerBuilder& b, double seconds, double traffic_bytes, double kept_bytes) {
  const auto spend = [&b](std::vector<Operand> operands, const Work& work) {
    b.kernel(kernels::kOverhead, std::move(operands), {}, {}, work, /*pinned=*/true);
  };
  if (seconds > 0) {
    spend({}, {.seconds = seconds});
    b.tape.on_backward([=] { spend({}, {.seconds = seconds}); });
  }
  if (traffic_bytes > 0 || kept_bytes > 0) {
    const Matrix kept =
        b.tape.variable("extra", 1, std::max<std::int64_t>(1, static_cast<std::int64_t>(kept_bytes)), DType::kUInt8);
    spend({kept.write()}, {.bytes = traffic_bytes});
    b.tape.on_backward([=] { spend({kept.read()}, {.bytes = traffic_bytes}); });
  }
}

}  // namespace meshwright::training
