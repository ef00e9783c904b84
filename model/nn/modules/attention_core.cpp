#include "model/nn/modules/attention_core.h"

#include <algorithm>

#include "model/nn/modules/context_parallel.h"
#include "model/nn/operators.h"

namespace meshwright::nn {
namespace {

/// One rank's heads and positions.
struct Heads {
  const AttentionCore* core;
  std::int64_t micro, seq, queries, keys, width, value_width;
  /// What the kernels read beside the queries, keys and values.
  std::vector<Operand> extras;
};

/// fp8 attention keeps a byte for each element. Its kernels are stated on 16-bit operands all the same.
Matrix kept_in_fp8(Builder& b, const Matrix& qkv) {
  const Matrix small = quantized(b, qkv), wide = b.tape.like(qkv, "qkv");
  b.kernel("unpack", {small.read(), wide.write()}, {}, {}, {.seconds = 0, .launches = 0});
  b.tape.forget(wide);
  b.tape.on_backward([=, &b] { b.contribute(qkv, b.tape.gradient(wide)); });
  return wide;
}

Matrix fused(Builder& b, const Heads& heads, const Matrix& given) {
  const Context& context = b.context;
  const Matrix qkv = context.fp8_attention ? kept_in_fp8(b, given) : given;
  const Mask& mask = heads.core->mask;
  const std::int64_t window = mask.window > 0 ? std::min(mask.window, context.seq) : context.seq;
  return fused_attention(
      b,
      {heads.queries, heads.keys, heads.width, heads.value_width, window, mask.segment(context.seq, context.documents),
       heads.core->scale, mask.pairs(context.seq, context.documents), heads.extras},
      qkv);
}

/// Every score goes through memory, the masked half too.
Matrix unfused_attention(Builder& b, const Heads& heads, const Matrix& qkv) {
  const std::int64_t batch = heads.micro * heads.queries, seq = heads.seq;
  const auto product = [&b, batch](std::vector<Operand> operands, std::int64_t m, std::int64_t n, std::int64_t k) {
    b.kernel("batched_matmul", std::move(operands), {}, {}, kernels::product_work(batch, m, n, k, b.dtype));
  };
  const auto sweep = [&b](std::string_view name, std::vector<Operand> operands) {
    const Work work{.dtype = b.dtype, .bytes = traffic_of(operands) * b.context.behaviour.score_traffic};
    b.kernel(name, std::move(operands), {}, {}, work);
  };
  const Matrix scores = b.tape.variable("scores", batch * seq, seq, b.dtype),
               probabilities = b.tape.like(scores, "softmax");
  const bool drops = b.context.behaviour.dropout && heads.core->dropout > 0;
  const Matrix dropped = drops ? b.tape.like(scores, "dropped") : probabilities;
  const Matrix mask = b.tape.variable("mask", batch * seq, seq, DType::kBool);
  const Matrix out = b.tape.variable("context", qkv.rows, heads.queries * heads.value_width, b.dtype);
  std::vector<Operand> masked = heads.extras;
  masked.insert(masked.end(), {scores.read(), probabilities.write()});
  product({qkv.read(), scores.write()}, seq, seq, heads.width);
  sweep("softmax", std::move(masked));
  if (drops) sweep("dropout", {probabilities.read(), dropped.write(), mask.write()});
  product({dropped.read(), qkv.read(), out.write()}, seq, heads.value_width, seq);
  if (b.variant.recompute == Recompute::Kind::kSelective) {
    for (const Matrix& matrix : {scores, probabilities, dropped, mask}) b.tape.forget(matrix);
  }
  b.tape.on_backward([=, &b] {
    const Matrix dout = b.tape.gradient(out), dqkv = b.tape.like(qkv, "d_qkv"),
                 dscores = b.tape.like(scores, "d_scores");
    product({dropped.read(), dout.read(), dqkv.write()}, seq, heads.value_width, seq);
    product({dout.read(), qkv.read(), dscores.write()}, seq, seq, heads.value_width);
    if (drops) sweep("dropout_backward", {mask.read(), dscores.update()});
    sweep("softmax_backward", {probabilities.read(), dscores.update()});
    product({dscores.read(), qkv.read(), dqkv.update()}, seq, heads.width, seq);
    product({dscores.read(), qkv.read(), dqkv.update()}, seq, heads.width, seq);
    b.contribute(qkv, dqkv);
  });
  return out;
}

}  // namespace

std::int64_t Mask::segment(std::int64_t seq, std::int64_t documents) const {
  return std::min({seq, chunk > 0 ? chunk : seq, documents > 0 ? documents : seq});
}

std::int64_t Mask::most_keys(std::int64_t seq) const {
  return std::min({segment(seq, 0), window > 0 ? window : seq, top_keys > 0 ? top_keys : seq});
}

double Mask::pairs(std::int64_t seq, std::int64_t documents) const {
  const std::int64_t length = segment(seq, documents), most = most_keys(seq), whole_segments = seq / length;
  return static_cast<double>(whole_segments) * kernels::causal_pairs(length, most) +
         kernels::causal_pairs(seq % length, most);
}

std::int64_t AttentionCore::local_key_value_heads(const Builder& b) const {
  return divide_up(key_value_heads, b.context.tp.size);
}

Matrix AttentionCore::forward(Builder& b, const Matrix& qkv) const { return attend(b, qkv, {}); }

Matrix AttentionCore::attend(Builder& b, const Matrix& qkv, const Matrix& chosen_keys) const {
  const Context& context = b.context;
  Heads own{this,     context.micro, b.tokens / context.micro, b.share(heads), local_key_value_heads(b),
            head_dim, value_dim};
  if (chosen_keys) own.extras.push_back(chosen_keys.read());
  const Weight sink = sinks ? b.hold({b.part_of(*sinks)}, 1) : Weight{};
  if (sink.value) own.extras.push_back(sink.value.read());
  b.offload_input_of(BlockPart::kCoreAttention, qkv);
  const Matrix out = b.checkpoint_if(BlockPart::kCoreAttention, [&] {
    return context.fused_attention || context.cp ? fused(b, own, qkv) : unfused_attention(b, own, qkv);
  });
  if (!sink.gradient) return out;
  b.tape.on_backward([=, &b] {
    const Matrix term = b.tape.like(sink.gradient, "d_sinks");
    b.kernel("sinks_gradient", {out.read(), b.tape.gradient(out).read(), term.write()});
    b.for_small_weights([&] { b.copy_columns(term, 0, sink.gradient, 0, 1, /*add=*/true); });
  });
  return out;
}

double AttentionCore::mixing_flops(std::int64_t seq) const {
  return 2 * static_cast<double>(mask.most_keys(seq)) * static_cast<double>(heads * (head_dim + value_dim));
}

}  // namespace meshwright::nn
