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
void LanguageHead::add_loss(Builder& b, const Matrix& x) const {
  const Context& context = b.context;
  Matrix logits = projection.forward(b, x);
  if (soft_capped) logits = timed_operator(b, "soft_cap", {logits}, logits.rows, logits.width, true);
  if (context.behaviour.float32_loss && context.loss == LossKind::kPlain) return add_float32_loss(b, logits);
  const Matrix ids = b.token_ids();
  const auto count = static_cast<double>(logits.elements()), bytes = static_cast<double>(logits.bytes());
  extra_traffic(b, context.behaviour.logit_traffic * count / 2, context.behaviour.logit_bytes * count);

  const std::vector<Index> part = {
      {context.micro}, {context.seq}, b.first_of_share(b.part_of(projection.weight).whole[0]), {logits.width}};
  const Matrix summary = b.tape.variable("summary", b.tokens, 3, DType::kFloat32);
  const Matrix lse = b.tape.variable("lse", b.tokens, 1, DType::kFloat32);
  const double mean = 1 / (static_cast<double>(context.sequences) * static_cast<double>(context.seq));
  b.kernel(kernels::kLogitSummary, {logits.read(), ids.read(), summary.write()}, part, {}, {.bytes = bytes});
  const Matrix summaries = b.collective(CollectiveKind::kAllGather, context.tp, summary);
  b.kernel(kernels::kCrossEntropy,
           {summaries.read(), lse.write(), b.tape.port({Port::Kind::kLoss}, 1, 1, DType::kFloat32).update()},
           {context.tp.size, b.tokens}, {mean / context.tp.size});
  b.tape.on_backward([=, &b] {
    const Matrix dlogits = b.tape.like(logits, "d_logits"),
                 scale = b.tape.port({Port::Kind::kLossScale}, 1, 1, DType::kFloat32);
    b.kernel(kernels::kCrossEntropyBackward, {logits.read(), ids.read(), lse.read(), scale.read(), dlogits.write()},
             part, {mean}, {.bytes = 2 * bytes});
    b.contribute(logits, dlogits);
  });
}

Matrix LanguageHead::forward(Builder& b, const Matrix& x) const {
  for (const Matrix& input : b.inputs) add_loss(b, {input.at, x.rows, x.width, x.dtype});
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
