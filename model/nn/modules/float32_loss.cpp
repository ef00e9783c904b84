#include "model/nn/modules/float32_loss.h"

#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

/// One op that reads the inputs, and writes a new tensor of their shape.
Matrix sweep(Builder& b, std::string name, const std::vector<Matrix>& inputs, DType dtype = DType::kFloat32) {
  const Matrix result = b.tape.variable(name, inputs.front().rows, inputs.front().width, dtype);
  std::vector<Operand> operands;
  operands.reserve(inputs.size() + 1);
  for (const Matrix& input : inputs) operands.push_back(input.read());
  operands.push_back(result.write());
  const Work work{.dtype = dtype, .bytes = traffic_of(operands)};
  b.kernel(name, std::move(operands), {}, {}, work);
  return result;
}

/// A float for each row, over all tensor-parallel ranks.
Matrix reduce_rows(Builder& b, const Matrix& x, bool reads_all = true) {
  const Matrix own = b.tape.variable("row", x.rows, 1, DType::kFloat32);
  b.kernel("row_sums", {x.read(), own.write()}, {}, {}, {.bytes = static_cast<double>((reads_all ? x : own).bytes())});
  return b.collective(CollectiveKind::kAllReduce, b.context.tp, own);
}

}  // namespace

void add_float32_loss(Builder& b, const Matrix& logits) {
  const Matrix wide = logits.dtype == DType::kFloat32 ? logits : sweep(b, "widen", {logits});
  Matrix logs;
  if (b.context.tp) {
    const Matrix shifted = sweep(b, "subtract", {wide, reduce_rows(b, wide)});
    logs = sweep(b, "subtract", {shifted, reduce_rows(b, sweep(b, "exponential", {shifted}))});
  } else {
    logs = sweep(b, "log_softmax", {wide});
  }
  // The caller holds the logits until the loss is known.
  const Matrix picked = reduce_rows(b, logs, /*reads_all=*/false);
  b.kernel("nll_loss",
           {picked.read(), logits.read(), b.token_ids().read(),
            b.tape.port({Port::Kind::kLoss}, 1, 1, DType::kFloat32).update()},
           {}, {}, {.bytes = static_cast<double>(picked.bytes())});
  b.tape.on_backward([=, &b] {
    const Matrix targets = b.tape.like(logs, "targets");
    b.kernel("nll_loss_backward", {b.token_ids().read(), targets.write()}, {}, {},
             {.bytes = static_cast<double>(targets.bytes())});
    const Matrix gradient = b.context.tp
                                ? sweep(b, "scale", {sweep(b, "sum", {targets, sweep(b, "exponential", {logs})})})
                                : sweep(b, "log_softmax_backward", {targets, logs});
    if (b.context.loss == LossKind::kChunked)  // the loop over chunks still holds them
      b.kernel(kernels::kExtraTraffic, {logits.read()}, {}, {}, {}, /*pinned=*/true);
    b.contribute(logits, logits.dtype == DType::kFloat32 ? gradient : sweep(b, "narrow", {gradient}, logits.dtype));
  });
}

}  // namespace meshwright::nn
