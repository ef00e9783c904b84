#include <algorithm>
#include <cmath>

#include "model/plan/kernels.h"
#include "model/training/layers/operators.h"

namespace meshwright::training {
namespace {

/// The backward pass makes five products for the forward's two.
constexpr double kBackwardWork = 2.5;

/// One rank's heads and positions.
struct Heads {
  std::int64_t micro, seq, queries, keys, width, value_width, window;
};

Heads heads_of(const LayerBuilder& b) {
  const Transformer& sizes = b.setting.sizes();
  const Batch& batch = b.setting.job.batch;
  const std::int64_t window = b.layer.window > 0 ? std::min(b.layer.window, batch.seq) : batch.seq;
  const std::int64_t keys = sizes.latent ? sizes.heads : sizes.key_value_heads;
  return {batch.micro, b.tokens / batch.micro, b.share(sizes.heads), b.share(keys), sizes.head_dim, sizes.value_dim,
          window};
}

/// Context-parallel ranks take positions from both ends of the sequence, so each step of the ring is an equal share.
Work fused_work(const LayerBuilder& b, const Heads& heads, const Matrix& qkv, double times) {
  const auto seq = static_cast<double>(b.setting.job.batch.seq), window = static_cast<double>(heads.window);
  const double steps = b.setting.job.parallel.cp, pairs = (seq * window - window * (window - 1) / 2) / (steps * steps);
  const double flops = 2 * pairs * static_cast<double>(heads.micro * heads.queries * (heads.width + heads.value_width));
  const auto bytes =
      static_cast<double>(qkv.bytes() + qkv.rows * heads.queries * heads.value_width * size_of(qkv.dtype));
  return {Work::Kind::kAttention,
          b.dtype,
          flops * times * b.setting.pace.attention_slowdown,
          bytes * times,
          heads.micro * heads.queries,
          heads.seq,
          heads.seq,
          heads.width};
}

/// Keys and values go round the ring beside the kernels, and in the backward pass their gradients go with them.
void round_the_ring(LayerBuilder& b, const Heads& heads, const Matrix& qkv, Kernel kernel, bool backward) {
  const Team& ring = b.setting.teams.context;
  const std::int64_t width = heads.keys * (heads.width + heads.value_width);
  Matrix held{qkv.at, qkv.rows, width, qkv.dtype};
  const std::size_t own_operands = kernel.operands.size();
  for (std::int32_t step = 0; step < ring.size; ++step) {
    kernel.operands.resize(own_operands);
    if (step > 0) kernel.operands.push_back(held.read());
    if (step + 1 < ring.size) {
      const std::int64_t messages = backward ? 2 : 1;
      const Matrix next = b.tape.variable("ring", messages * qkv.rows, width, qkv.dtype);
      Exchange pass_on{.group = ring.group, .relative = true};
      for (std::int64_t i = 0; i < messages; ++i) {
        pass_on.sends.push_back({1, held.at, held.bytes()});
        pass_on.receives.push_back({ring.size - 1, next.at + i * held.bytes(), held.bytes()});
      }
      b.tape.add({std::move(pass_on), kLayerStream});
      held.at = next.at;
    }
    b.tape.add({kernel});
    for (Operand& operand : kernel.operands) {
      if (operand.access == Access::kWrite) operand.access = Access::kUpdate;
    }
  }
}

Matrix fused_attention(LayerBuilder& b, const Heads& heads, const Matrix& qkv) {
  const Matrix out = b.tape.variable("context", qkv.rows, heads.queries * heads.value_width, b.dtype);
  const Matrix lse = b.tape.variable("lse", qkv.rows, heads.queries, DType::kFloat32);
  const std::vector<Index> integers = {{heads.micro}, {heads.seq},   {heads.queries},
                                       {heads.keys},  {heads.width}, {heads.window}};
  const double scale = 1 / std::sqrt(static_cast<double>(heads.width));
  round_the_ring(b, heads, qkv,
                 {std::string(kernels::kAttention),
                  {qkv.read(), out.write(), lse.write()},
                  integers,
                  {scale},
                  fused_work(b, heads, qkv, 1)},
                 false);
  b.tape.on_backward([=, &b] {
    const Matrix dqkv = b.tape.like(qkv, "d_qkv");
    round_the_ring(b, heads, qkv,
                   {std::string(kernels::kAttentionBackward),
                    {qkv.read(), out.read(), lse.read(), b.tape.gradient(out).read(), dqkv.write()},
                    integers,
                    {scale},
                    fused_work(b, heads, qkv, kBackwardWork)},
                   true);
    b.contribute(qkv, dqkv);
  });
  return out;
}

/// Every score goes through memory, the masked half too.
Matrix unfused_attention(LayerBuilder& b, const Heads& heads, const Matrix& qkv) {
  const std::int64_t batch = heads.micro * heads.queries, seq = heads.seq;
  const auto product = [&b, batch](std::vector<Operand> operands, std::int64_t m, std::int64_t n, std::int64_t k) {
    b.kernel("batched_matmul", std::move(operands), {}, {}, matmul_work(batch, m, n, k, b.dtype));
  };
  const auto sweep = [&b](std::string_view name, std::vector<Operand> operands) {
    const Work work{.dtype = b.dtype, .bytes = traffic_of(operands) * b.setting.framework().score_traffic};
    b.kernel(name, std::move(operands), {}, {}, work);
  };
  const Matrix scores = b.tape.variable("scores", batch * seq, seq, b.dtype), chances = b.tape.like(scores, "softmax");
  const bool drops = b.setting.framework().dropout && b.setting.sizes().attention_dropout > 0;
  const Matrix dropped = drops ? b.tape.like(scores, "dropped") : chances;
  const Matrix mask = b.tape.variable("mask", batch * seq, seq, DType::kBool);
  const Matrix out = b.tape.variable("context", qkv.rows, heads.queries * heads.value_width, b.dtype);
  product({qkv.read(), scores.write()}, seq, seq, heads.width);
  sweep("softmax", {scores.read(), chances.write()});
  if (drops) sweep("dropout", {chances.read(), dropped.write(), mask.write()});
  product({dropped.read(), qkv.read(), out.write()}, seq, heads.value_width, seq);
  if (b.variant.recompute == Recompute::Kind::kSelective) {
    for (const Matrix& matrix : {scores, chances, dropped, mask}) b.tape.forget(matrix);
  }
  b.tape.on_backward([=, &b] {
    const Matrix dout = b.tape.gradient(out), dqkv = b.tape.like(qkv, "d_qkv"),
                 dscores = b.tape.like(scores, "d_scores");
    product({dropped.read(), dout.read(), dqkv.write()}, seq, heads.value_width, seq);
    product({dout.read(), qkv.read(), dscores.write()}, seq, seq, heads.value_width);
    if (drops) sweep("dropout_backward", {mask.read(), dscores.update()});
    sweep("softmax_backward", {chances.read(), dscores.update()});
    product({dscores.read(), qkv.read(), dqkv.update()}, seq, heads.width, seq);
    product({dscores.read(), qkv.read(), dqkv.update()}, seq, heads.width, seq);
    b.contribute(qkv, dqkv);
  });
  return out;
}

Matrix rotate(LayerBuilder& b, const Heads& heads, const Matrix& x, const Matrix& table) {
  const auto turn = [=, &b](const Matrix& from, std::string name, double sign) {
    const Matrix to = b.tape.like(from, std::move(name));
    b.kernel(kernels::kRotary, {from.read(), table.read(), to.write()},
             {x.rows, heads.seq, heads.queries + 2 * heads.keys, heads.queries + heads.keys, heads.width}, {sign});
    return to;
  };
  const Matrix y = turn(x, "rotated", 1);
  b.tape.on_backward([=, &b] { b.contribute(x, turn(b.tape.gradient(y), "d_rotated", -1)); });
  return y;
}

Matrix project(LayerBuilder& b, const Heads& heads, const Matrix& x, const Matrix& table) {
  Matrix qkv = linear(b, x, {Role::kQueryKeyValue, Role::kQuery, Role::kKey, Role::kValue}, Cut::kOutputs);
  if (b.setting.sizes().query_key_norm) {
    const std::int64_t key_width = heads.keys * heads.width;
    std::vector<Matrix> parts = split_columns(b, qkv, {heads.queries * heads.width, key_width, key_width});
    parts[0] = norm(b, parts[0], Role::kQueryNorm, Store::kPartial);
    parts[1] = norm(b, parts[1], Role::kKeyNorm, Store::kPartial);
    qkv = join_columns(b, parts);
  }
  return table ? rotate(b, heads, qkv, table) : qkv;
}

Matrix project_through_latents(LayerBuilder& b, const Heads& heads, const Matrix& x) {
  const LatentAttention& latent = *b.setting.sizes().latent;
  Matrix narrow = x;
  if (latent.query_rank > 0)
    narrow = norm(b, linear(b, x, {Role::kQueryLatent}, Cut::kNone), Role::kQueryLatentNorm, b.uncut_store());
  const Matrix queries = linear(b, narrow, {Role::kQuery}, Cut::kOutputs);
  const std::vector<Matrix> parts =
      split_columns(b, linear(b, x, {Role::kKeyValueLatent}, Cut::kNone), {latent.key_value_rank, latent.rope_dim});
  const Matrix keys =
      linear(b, norm(b, parts[0], Role::kKeyValueLatentNorm, b.uncut_store()), {Role::kKeyValue}, Cut::kOutputs);
  const Matrix shared = b.setting.sequence_parallel()
                            ? exchange(b, CollectiveKind::kAllGather, b.setting.teams.tensor, parts[1])
                            : parts[1];
  return timed_operator(b, "latent_rotary", {queries, keys, shared}, b.tokens,
                        heads.queries * (2 * heads.width + heads.value_width), false);
}

}  // namespace

Matrix self_attention(LayerBuilder& b, const Matrix& x, const Matrix& table) {
  const Heads heads = heads_of(b);
  const Matrix qkv = b.setting.sizes().latent ? project_through_latents(b, heads, x) : project(b, heads, x, table);
  const bool fused = b.setting.job.flash_attention || b.setting.teams.context;
  const Matrix context = fused ? fused_attention(b, heads, qkv) : unfused_attention(b, heads, qkv);
  return linear(b, context, {Role::kAttentionOutput}, Cut::kInputs);
}

}  // namespace meshwright::training
