#include "model/nn/operators.h"

#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

Move columns(const Matrix& whole, std::int64_t column, const Matrix& part, bool into_whole) {
  const Address inside = whole.at + column * size_of(whole.dtype);
  if (into_whole) return {part.at, inside, part.width, {{part.rows, part.width, whole.width}}};
  return {inside, part.at, part.width, {{part.rows, whole.width, part.width}}};
}

void move_columns(Builder& b, const Matrix& whole, const std::vector<Matrix>& parts, bool into_whole) {
  Copy copy{.from_dtype = whole.dtype, .to_dtype = whole.dtype};
  std::int64_t column = 0;
  for (const Matrix& part : parts) {
    copy.moves.push_back(columns(whole, column, part, into_whole));
    column += part.width;
  }
  b.tape.add({std::move(copy)});
}

}  // namespace

Work scaled(Work work, double factor) {
  work.flops *= factor;
  work.bytes *= factor;
  return work;
}

Matrix add(Builder& b, const Matrix& x, const Matrix& y) {
  const Matrix sum = b.tape.like(x, "residual");
  b.kernel(kernels::kAdd, {x.read(), y.read(), sum.write()}, {sum.elements()});
  b.tape.on_backward([=, &b] {
    b.contribute(x, b.tape.gradient(sum));
    b.contribute(y, b.tape.gradient(sum));
  });
  return sum;
}

Matrix quantized(Builder& b, const Matrix& x, bool fused) {
  if (!b.context.quantized() || !b.layer.is_transformer_block()) return x;
  const Matrix small = b.tape.variable("quantized", x.rows, x.width, DType::kFloat8E4M3);
  // Four bits an element and a byte for each 16 are what is kept, once the caller forgets the rest. Matmuls are stated
  // on a byte an element all the same.
  const bool packs = b.context.precision == Precision::kNvFp4;
  const Matrix kept =
      packs ? b.tape.variable("packed", x.rows, divide_up(9 * x.width, std::int64_t{16}), DType::kUInt8) : small;
  // One kernel finds the scales, unless the one that makes `x` does it all.
  const Work work{.bytes = static_cast<double>(x.elements()) * b.context.overheads.quantize_traffic, .launches = 2};
  const Work nothing{.seconds = 0, .launches = 0};
  b.kernel("quantize", {x.read(), kept.write()}, {}, {}, fused ? nothing : work);
  if (b.tape.is_forgotten(x)) b.tape.forget(kept);
  if (!packs) return small;
  b.kernel("unpack", {kept.read(), small.write()}, {}, {}, nothing);
  return small;
}

Matrix dropout(Builder& b, const Matrix& x, double rate) {
  if (rate == 0 || !b.context.behaviour.dropout) return x;
  const Matrix y = b.tape.like(x, "dropped"), mask = b.tape.variable("mask", x.rows, x.width, DType::kBool);
  b.kernel("dropout", {x.read(), y.write(), mask.write()});
  b.tape.on_backward([=, &b] {
    const Matrix dx = b.tape.like(x, "d_dropout");
    b.kernel("dropout_backward", {b.tape.gradient(y).read(), mask.read(), dx.write()});
    b.contribute(x, dx);
  });
  return y;
}

std::vector<Matrix> split_columns(Builder& b, const Matrix& x, const std::vector<std::int64_t>& widths) {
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

Matrix join_columns(Builder& b, const std::vector<Matrix>& parts) {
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

Move reversed(Move move) {
  std::swap(move.from, move.to);
  for (Move::Axis& axis : move.axes) std::swap(axis.from_stride, axis.to_stride);
  return move;
}

Matrix rearrange(Builder& b, const Matrix& x, std::int64_t rows, std::int64_t width,
                 const std::vector<std::vector<Move>>& launches) {
  return with_mirror(b, x, false, [=, &b](const Matrix& from, bool back) {
    const Matrix to = back ? b.tape.like(x, "d_rearranged") : b.tape.variable("rearranged", rows, width, x.dtype);
    for (const std::vector<Move>& moves : launches) {
      Copy copy{.from_dtype = x.dtype, .to_dtype = x.dtype};
      if (back && &moves != &launches.front()) copy.combine = Reduction::kSum;
      for (const Move& given : moves) {
        Move& move = copy.moves.emplace_back(back ? reversed(given) : given);
        move.from = from.at + move.from.offset;
        move.to = to.at + move.to.offset;
      }
      b.tape.add({std::move(copy)});
    }
    return to;
  });
}

Matrix exchange(Builder& b, CollectiveKind kind, const ProcessGroup& group, const Matrix& x) {
  if (!group) return x;
  const Matrix y = b.collective(kind, group, x);
  const CollectiveKind mirror = kind == CollectiveKind::kAllGather       ? CollectiveKind::kReduceScatter
                                : kind == CollectiveKind::kReduceScatter ? CollectiveKind::kAllGather
                                                                         : kind;
  b.tape.on_backward([=, &b] { b.contribute(x, b.collective(mirror, group, b.tape.gradient(y))); });
  return y;
}

std::vector<Matrix> gather_columns(Builder& b, const ProcessGroup& group, const std::vector<Matrix>& parts) {
  const Matrix stacked = exchange(b, CollectiveKind::kAllGather, group, join_columns(b, parts));
  const auto move_all = [group](Builder& builder, const Matrix& all, const std::vector<Matrix>& wide, bool into_all) {
    Copy copy{.from_dtype = all.dtype, .to_dtype = all.dtype};
    Address at = all.at;
    for (const Matrix& part : wide) {
      const std::int64_t width = part.width / group.size, apart = part.rows * all.width;
      copy.moves.push_back(
          into_all ? Move{part.at, at, width, {{group.size, width, apart}, {part.rows, part.width, all.width}}}
                   : Move{at, part.at, width, {{group.size, apart, width}, {part.rows, all.width, part.width}}});
      at = at + width * size_of(all.dtype);
    }
    builder.tape.add({std::move(copy)});
  };
  std::vector<Matrix> wide;
  for (const Matrix& part : parts)
    wide.push_back(b.tape.variable("head", part.rows, part.width * group.size, part.dtype));
  move_all(b, stacked, wide, false);
  b.tape.on_backward([=, &b] {
    std::vector<Matrix> gradients;
    for (const Matrix& part : wide) gradients.push_back(b.tape.gradient(part));
    const Matrix all = b.tape.like(stacked, "d_heads");
    move_all(b, all, gradients, true);
    b.contribute(stacked, all);
  });
  return wide;
}

Matrix enter_tensor_parallel(Builder& b, const Matrix& x) {
  if (!b.context.tp) return x;
  const Matrix all = b.gather_tokens(x);
  if (all.at != x.at && b.context.behaviour.regather) b.tape.forget(all);
  b.tape.on_backward([=, &b] {
    const Matrix sum = b.sum_terms(b.tape.gradient(all));
    all.at == x.at ? b.tape.set_gradient(x, sum) : b.contribute(x, sum);
  });
  return all;
}

Matrix leave_tensor_parallel(Builder& b, const Matrix& x) {
  if (!b.context.tp) return x;
  const Matrix y = b.sum_terms(x);
  b.tape.on_backward([=, &b] { b.contribute(x, b.gather_tokens(b.tape.gradient(y))); });
  return y;
}

Matrix timed_operator(Builder& b, const std::string& name, const std::vector<Matrix>& inputs, std::int64_t rows,
                      std::int64_t width, bool keeps_inputs, const Weight& weight) {
  const Matrix y = b.tape.variable(name, rows, width, b.dtype);
  std::vector<Operand> reads;
  for (const Matrix& input : inputs) reads.push_back(input.read());
  if (weight.value) reads.push_back(weight.value.read());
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
    const Matrix term = weight.gradient ? b.tape.like(weight.gradient, "d_weight") : Matrix{};
    if (term) backward.push_back(term.write());
    b.kernel(name + "_backward", std::move(backward));
    if (term) b.for_small_weights([&] { b.copy_columns(term, 0, weight.gradient, 0, term.width, /*add=*/true); });
    for (std::size_t i = 0; i < inputs.size(); ++i) b.contribute(inputs[i], gradients[i]);
  });
  return y;
}

void host_time(Builder& b, double seconds) {
  if (seconds == 0) return;
  const auto spend = [&b, seconds] { b.kernel(kernels::kHostTime, {}, {}, {}, {.seconds = seconds}, /*pinned=*/true); };
  spend();
  b.tape.on_backward(spend);
}

void extra_traffic(Builder& b, double traffic_bytes, double kept_bytes) {
  if (traffic_bytes == 0 && kept_bytes == 0) return;
  const auto spend = [&b, traffic_bytes](const Operand& kept) {
    b.kernel(kernels::kExtraTraffic, {kept}, {}, {}, {.bytes = traffic_bytes}, /*pinned=*/true);
  };
  const Matrix kept =
      b.tape.variable("extra", 1, std::max<std::int64_t>(1, static_cast<std::int64_t>(kept_bytes)), DType::kUInt8);
  spend(kept.write());
  b.tape.on_backward([=] { spend(kept.read()); });
}

}  // namespace meshwright::nn
