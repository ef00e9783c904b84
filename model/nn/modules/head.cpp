#include "model/nn/modules/head.h"

#include "model/nn/modules/float32_loss.h"
#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {

LanguageHead::LanguageHead(std::int64_t vocabulary, std::int64_t hidden, bool tied, bool bias)
    : projection(Linear::column("", {{.size = vocabulary, .what = "vocabulary", .vocabulary = true}}, hidden, bias)) {
  projection.weight.tied = tied;
}

/// The loss is the mean over the global batch. Every tensor-parallel rank computes it, and all ranks' terms are summed.
void LanguageHead::add_loss(Builder& b, const Matrix& x, const Matrix& ids) const {
  const Context& context = b.context;
  Matrix logits = projection.forward(b, x);
  if (soft_capped) logits = timed_operator(b, "soft_cap", {logits}, logits.rows, logits.width, true);
  const bool fused = context.loss == LossKind::kFused;
  if (context.behaviour.float32_loss && !fused) return add_float32_loss(b, logits);
  const auto count = static_cast<double>(logits.elements()), bytes = static_cast<double>(logits.bytes());
  if (!fused) extra_traffic(b, context.behaviour.logit_traffic * count / 2, context.behaviour.logit_bytes * count);

  const std::vector<Index> part = {
      {ids.rows}, {ids.width - 1}, b.first_of_share(b.part_of(projection.weight).whole[0]), {logits.width}};
  const Matrix summary = b.tape.variable("summary", logits.rows, 3, DType::kFloat32);
  const Matrix lse = b.tape.variable("lse", logits.rows, 1, DType::kFloat32);
  const double mean = 1 / (static_cast<double>(context.sequences) * static_cast<double>(context.seq));
  b.kernel(kernels::kLogitSummary, {logits.read(), ids.read(), summary.write()}, part, {}, {.bytes = bytes});
  const Matrix summaries = b.collective(CollectiveKind::kAllGather, context.tp, summary);
  b.kernel(kernels::kCrossEntropy,
           {summaries.read(), lse.write(), b.tape.port({Port::Kind::kLoss}, 1, 1, DType::kFloat32).update()},
           {context.tp.size, logits.rows}, {mean / context.tp.size});
  b.tape.on_backward([=, &b] {
    const Matrix dlogits = fused ? logits : b.tape.like(logits, "d_logits");
    std::vector<Operand> operands = {fused ? logits.update() : logits.read(), ids.read(), lse.read(),
                                     b.tape.port({Port::Kind::kLossScale}, 1, 1, DType::kFloat32).read()};
    if (!fused) operands.push_back(dlogits.write());
    b.kernel(fused ? kernels::kCrossEntropyInPlace : kernels::kCrossEntropyBackward, std::move(operands), part, {mean},
             {.bytes = 2 * bytes});
    b.contribute(logits, dlogits);
  });
}

/// All of it waits for the backward pass, where each chunk's logits are made, used and freed in turn.
void LanguageHead::add_chunked_loss(Builder& b, const Matrix& x) const {
  const Matrix all = enter_tensor_parallel(b, x), ids = b.token_ids();
  b.tape.on_backward([=, this, &b] {
    const Matrix dx = b.tape.like(all, "d_hidden");
    const std::int64_t seq = ids.width - 1, chunks = b.context.behaviour.loss_chunks,
                       row_bytes = all.width * size_of(all.dtype);
    // A chunk is some whole rows of the ids, or a part of one.
    const std::int64_t height = divide_up(ids.rows, chunks), length = divide_up(seq, divide_up(chunks, ids.rows));
    b.input_is_gathered = true;
    for (std::int64_t row = 0; row < ids.rows; row += height) {
      for (std::int64_t first = 0; first < seq; first += length) {
        const Matrix targets{ids.at + (row * ids.width + first) * size_of(ids.dtype), std::min(height, ids.rows - row),
                             std::min(length, seq - first) + 1, ids.dtype};
        const std::int64_t offset = (row * seq + first) * row_bytes;
        const Matrix chunk = b.tape.variable("chunk", targets.rows * (targets.width - 1), all.width, all.dtype);
        b.copy_columns({all.at + offset, chunk.rows, all.width, all.dtype}, 0, chunk, 0, all.width);
        b.tape.with_backward([&] { add_loss(b, chunk, targets); });
        b.copy_columns(b.tape.gradient(chunk), 0, {dx.at + offset, chunk.rows, dx.width, dx.dtype}, 0, dx.width);
      }
    }
    b.input_is_gathered = false;
    b.contribute(all, dx);
  });
}

Matrix LanguageHead::forward(Builder& b, const Matrix& x) const {
  for (const Matrix& input : b.inputs) {
    const Matrix hidden{input.at, x.rows, x.width, x.dtype};
    b.context.loss == LossKind::kChunked ? add_chunked_loss(b, hidden) : add_loss(b, hidden, b.token_ids());
  }
  return {};
}

Matrix ScoreHead::forward(Builder& b, const Matrix& x) const {
  const Matrix scores = projection.forward(b, x), ids = b.token_ids();
  b.kernel("score_loss", {scores.read(), ids.read(), b.tape.port({Port::Kind::kLoss}, 1, 1, DType::kFloat32).update()});
  b.tape.on_backward([=, &b] {
    const Matrix gradient = b.tape.like(scores, "d_scores");
    b.kernel("score_loss_backward", {scores.read(), ids.read(), gradient.write()});
    b.contribute(scores, gradient);
  });
  return {};
}

}  // namespace meshwright::nn
