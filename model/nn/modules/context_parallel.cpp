#include "model/nn/modules/context_parallel.h"

#include <algorithm>

#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

/// The part of some ranks' keys and values that one kernel takes: that of `owners` ranks, from `distance` ranks away.
struct Keys {
  std::int64_t distance = 0, owners = 1;
  std::int64_t first_piece = 0, pieces = 1;
  std::int64_t skip = 0;  // rows at the start of each piece
};

/// Keys that are passed from each rank to its neighbour, `hops` times.
struct Relay {
  Keys part;
  std::int64_t direction = 1, hops = 0;
};

/// Of a query from `queries` and a key from `keys` that it sees. Both are ranges of positions.
double visible_pairs(Interval queries, Interval keys, std::int64_t window, std::int64_t document) {
  const auto triangle = [](std::int64_t side) {
    return side > 0 ? static_cast<double>(side) * static_cast<double>(side + 1) / 2 : 0;
  };
  double pairs = 0;
  const std::int64_t end = std::min(queries.end(), keys.end());
  for (std::int64_t start = std::max(queries.start, keys.start) / document * document; start < end; start += document) {
    const std::int64_t a = std::max(queries.start, start), b = std::min(queries.end(), start + document);
    const std::int64_t c = std::max(keys.start, start), d = std::min(keys.end(), start + document);
    const auto at_least = [&](std::int64_t apart) {
      return triangle(b - c - apart) - triangle(a - c - apart) - triangle(b - d - apart) + triangle(a - d - apart);
    };
    pairs += at_least(0) - at_least(window);
  }
  return pairs;
}

/// Attention of the queries that a rank has, which are `pieces` chunks of each sequence.
class Blocks {
 public:
  Blocks(Builder& b, FusedAttention attention, const Matrix& qkv, const ProcessGroup& group, std::int64_t pieces)
      : b_(&b),
        of_(std::move(attention)),
        qkv_(qkv),
        group_(group),
        pieces_(pieces),
        chunk_(b.context.seq / group.size / pieces),
        out_(b.tape.variable("context", qkv.rows, of_.heads * of_.value_dim, qkv.dtype)),
        lse_(b.tape.variable("lse", qkv.rows, of_.heads, DType::kFloat32)) {}

  /// How many earlier chunks a query may look into.
  std::int64_t reach() const {
    if (chunk_ % of_.document == 0) return 0;
    const std::int64_t back = of_.document % chunk_ == 0 ? std::min(of_.window - 1, of_.document - chunk_) : farthest();
    return divide_up(back, chunk_);
  }

  /// Each rank's keys go round while the kernels work on the last ones, and in the backward pass their gradient
  /// follows.
  Matrix ring() const {
    const std::vector<Relay> all = relays();
    visit(all, {});
    b_->tape.on_backward([*this, all] {
      const Matrix dqkv = b_->tape.like(qkv_, "d_qkv");
      visit(all, dqkv);
      b_->contribute(qkv_, dqkv);
    });
    return out_;
  }

  Matrix all_gather() const {
    const Keys own{.pieces = pieces_}, all{.owners = group_.size, .pieces = pieces_};
    const Matrix packed = pack(own), kv = b_->collective(CollectiveKind::kAllGather, group_, packed);
    b_->tape.forget(packed);
    if (b_->context.behaviour.regather) b_->tape.forget(kv);
    kernel(all, kv, {}, {}, true);
    b_->tape.on_backward([=, *this] {
      const Matrix dqkv = b_->tape.like(qkv_, "d_qkv"),
                   dkv = b_->tape.variable("d_kv", kv.rows, kv.width, DType::kFloat32);
      kernel(all, kv, dqkv, dkv, true);
      // PyTorch and Transformer Engine sum them in the keys' type.
      const Matrix terms = b_->context.wants_arithmetic ? dkv : b_->tape.like(kv, "d_kv");
      if (!b_->context.wants_arithmetic) b_->copy_columns(dkv, 0, terms, 0, dkv.width);
      add_back(own, b_->collective(CollectiveKind::kReduceScatter, group_, terms), dqkv);
      b_->contribute(qkv_, dqkv);
    });
    return out_;
  }

 private:
  std::int64_t farthest() const { return std::min(of_.window, of_.document) - 1; }
  std::int64_t kv_width() const { return of_.key_value_heads * (of_.head_dim + of_.value_dim); }
  std::int64_t rows_of(const Keys& part) const { return part.pieces * (chunk_ - part.skip); }

  /// Within a short reach, early chunks need their left neighbours', and late chunks their right neighbours': the late
  /// ones, and where the two halves of the sequence meet, the early ones too.
  std::vector<Relay> relays() const {
    const std::int64_t ranks = group_.size, hops = reach(),
                       skip = hops == 1 ? std::max<std::int64_t>(0, chunk_ - farthest()) : 0;
    if (pieces_ == 1) return {{{.skip = skip}, 1, std::min(hops, ranks - 1)}};
    const bool shorter = 2 * hops <= ranks && (3 * hops - 1) * (chunk_ - skip) < 2 * (ranks - 1) * chunk_;
    if (!shorter) return {{{.pieces = 2}, 1, ranks - 1}};
    return {{{.skip = skip}, 1, hops}, {{.first_piece = 1, .skip = skip}, -1, hops}, {{}, -1, hops - 1}};
  }

  /// From the keys and values in qkv to a matrix of their own.
  Move packing(const Keys& part, const Address& qkv, const Address& packed) const {
    const std::int64_t first = (part.first_piece * chunk_ + part.skip + 1) * qkv_.width - kv_width();
    return {qkv + first * size_of(qkv_.dtype),
            packed,
            kv_width(),
            {{b_->context.micro, pieces_ * chunk_ * qkv_.width, rows_of(part) * kv_width()},
             {rows_of(part), qkv_.width, kv_width()}}};
  }

  Matrix pack(const Keys& part) const {
    const Matrix packed = b_->tape.variable("kv", b_->context.micro * rows_of(part), kv_width(), qkv_.dtype);
    b_->tape.add({Copy{{packing(part, qkv_.at, packed.at)}, qkv_.dtype, packed.dtype}});
    return packed;
  }

  void add_back(const Keys& part, const Matrix& dkv, const Matrix& dqkv) const {
    b_->tape.add({Copy{{reversed(packing(part, dqkv.at, dkv.at))}, dkv.dtype, dqkv.dtype, Reduction::kSum}});
  }

  Matrix pass_on(const Matrix& held, std::int64_t distance) const {
    const Matrix next = b_->tape.like(held, "ring");
    const auto peer = [&](std::int64_t away) {
      return static_cast<std::int32_t>((away % group_.size + group_.size) % group_.size);
    };
    b_->tape.add(
        {Exchange{
             group_.group, {{peer(distance), held.at, held.bytes()}}, {{peer(-distance), next.at, next.bytes()}}, true},
         kLayerStream});
    return next;
  }

  /// With `dqkv`, it is the backward pass.
  void visit(const std::vector<Relay>& all, const Matrix& dqkv) const {
    std::vector<Matrix> arriving;
    for (const Relay& relay : all)
      arriving.push_back(relay.hops > 0 ? pass_on(pack(relay.part), relay.direction) : Matrix{});
    kernel({.pieces = pieces_}, {}, dqkv, {}, true);
    std::vector<std::pair<Keys, Matrix>> returned;
    for (std::size_t i = 0; i < all.size(); ++i) {
      auto [part, direction, hops] = all[i];
      Matrix sum;
      for (std::int64_t hop = 1; hop <= hops; ++hop) {
        const Matrix kv = arriving[i], dkv = dqkv ? b_->tape.like(kv, "d_kv") : Matrix{};
        if (hop < hops) arriving[i] = pass_on(kv, direction);
        part.distance = -direction * hop;
        kernel(part, kv, dqkv, dkv, false);
        if (sum) b_->copy_columns(sum, 0, dkv, 0, dkv.width, /*add=*/true);
        if (dqkv) sum = pass_on(dkv, hop < hops ? direction : part.distance);
      }
      if (sum) returned.emplace_back(part, sum);
    }
    for (const auto& [part, sum] : returned) add_back(part, sum, dqkv);
  }

  /// Ranks wait for each other, so it is that of the rank with the most.
  double share_of_work(const Keys& part) const {
    const std::int64_t ranks = group_.size;
    if (ranks == 1) return 1;
    double most = 0;
    for (const std::int64_t rank : {std::int64_t{0}, ranks / 2, ranks - 1}) {
      double pairs = 0;
      for (std::int64_t i = 0; i < part.owners * part.pieces * pieces_; ++i) {
        const std::int64_t owner = (rank + ranks + part.distance + i % part.owners) % ranks;
        const std::int64_t key_chunk =
            kernels::chunk_of(owner, part.first_piece + i / part.owners % part.pieces, ranks);
        pairs += visible_pairs({kernels::chunk_of(rank, i / part.owners / part.pieces, ranks) * chunk_, chunk_},
                               {key_chunk * chunk_ + part.skip, chunk_ - part.skip}, of_.window, of_.document);
      }
      most = std::max(most, pairs);
    }
    const Interval whole{0, b_->context.seq};
    return most / visible_pairs(whole, whole, of_.window, of_.document);
  }

  /// The first of a pass overwrites its result. Without `kv`, the keys are the rank's own.
  void kernel(const Keys& part, const Matrix& kv, const Matrix& dqkv, const Matrix& dkv, bool first) const {
    Builder& b = *b_;
    const std::int64_t micro = b.context.micro, own = pieces_ * chunk_;
    const kernels::AttentionShape shape{.heads = micro * of_.heads,
                                        .queries = own,
                                        .keys = std::min(part.owners * rows_of(part), of_.document),
                                        .width = of_.head_dim,
                                        .value_width = of_.value_dim,
                                        .pairs = of_.pairs * share_of_work(part),
                                        .bytes = static_cast<double>(qkv_.bytes() + out_.bytes())};
    Work work = kernels::attention_work(shape, static_cast<bool>(dqkv), b.dtype);
    work.slowdown = b.context.overheads.attention_slowdown;
    const auto result = [&](const Matrix& matrix) { return first ? matrix.write() : matrix.update(); };
    std::vector<Operand> operands = {qkv_.read(), dqkv ? out_.read() : result(out_), dqkv ? lse_.read() : result(lse_)};
    const bool plain = !group_ && of_.head_dim == of_.value_dim && of_.document == own;
    if (!plain)
      operands.push_back(b.tape.variable("scratch", chunk_ * of_.heads, of_.value_dim + 1, DType::kFloat32).write());
    if (dqkv) operands.insert(operands.end(), {b.tape.gradient(out_).read(), result(dqkv)});
    if (kv) operands.push_back(kv.read());
    if (dkv) operands.push_back(dkv.write());
    operands.insert(operands.end(), of_.also_read.begin(), of_.also_read.end());
    if (plain) {
      return b.kernel(dqkv ? kernels::kAttentionBackward : kernels::kAttention, std::move(operands),
                      {{micro}, {own}, {of_.heads}, {of_.key_value_heads}, {of_.head_dim}, {of_.window}}, {of_.scale},
                      work);
    }
    const Index position{0, b.shift_along(group_, 1)};
    const Index owner = part.owners > 1 ? Index{} : Index{group_.size + part.distance, position.shift};
    b.kernel(dqkv ? kernels::kBlockAttentionBackward : kernels::kBlockAttention, std::move(operands),
             {{micro},
              {of_.heads},
              {of_.key_value_heads},
              {of_.head_dim},
              {of_.value_dim},
              {chunk_},
              {pieces_},
              {group_.size},
              position,
              {of_.window},
              {of_.document},
              owner,
              {part.owners},
              {part.first_piece},
              {part.pieces},
              {part.skip}},
             {of_.scale}, work);
  }

  Builder* b_;
  FusedAttention of_;
  Matrix qkv_;
  ProcessGroup group_;
  std::int64_t pieces_, chunk_;
  Matrix out_, lse_;
};

/// Rows of [outer, inner, rest] in the order [inner, outer, rest].
Matrix swap_row_axes(Builder& b, const Matrix& x, std::int64_t outer, std::int64_t inner) {
  if (outer == 1 || inner == 1) return x;
  const std::int64_t rest = x.elements() / outer / inner;
  return rearrange(b, x, x.rows, x.width,
                   {{{.run = rest, .axes = {{outer, inner * rest, rest}, {inner, rest, outer * rest}}}}});
}

/// DeepSpeed-Ulysses: ranks trade their positions of all heads for all positions of some heads. Where there are fewer
/// key-value heads than ranks, several get a copy of one.
Matrix ulysses(Builder& b, FusedAttention attention, const Matrix& qkv) {
  const ProcessGroup& group = b.context.cp;
  const std::int64_t ranks = group.size, copies = std::max<std::int64_t>(1, ranks / attention.key_value_heads);
  const std::int64_t query_columns = attention.heads * attention.head_dim,
                     key_columns = attention.key_value_heads * attention.head_dim;
  attention.heads /= ranks;
  attention.key_value_heads = attention.key_value_heads * copies / ranks;
  const std::int64_t queries = attention.heads * attention.head_dim,
                     keys = attention.key_value_heads * attention.head_dim;
  const std::int64_t values = attention.key_value_heads * attention.value_dim, width = queries + keys + values,
                     block = qkv.rows * width;
  const auto columns = [&](std::int64_t from, std::int64_t to, std::int64_t run, std::int64_t apart) {
    return Move{{.offset = from * size_of(qkv.dtype)},
                {.offset = to * size_of(qkv.dtype)},
                run,
                {{ranks / apart, run, apart * block}, {qkv.rows, qkv.width, width}}};
  };
  std::vector<std::vector<Move>> launches;
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    launches.push_back({columns(query_columns, copy * block + queries, keys, copies),
                        columns(query_columns + key_columns, copy * block + queries + keys, values, copies)});
  }
  launches.front().push_back(columns(0, 0, queries, 1));
  const Matrix by_rank = rearrange(b, qkv, ranks * qkv.rows, width, launches);
  const Matrix whole = swap_row_axes(b, exchange(b, CollectiveKind::kAllToAll, group, by_rank), ranks, b.context.micro);
  const Matrix out = Blocks(b, attention, whole, {}, 1).ring();
  const Matrix back = exchange(b, CollectiveKind::kAllToAll, group, swap_row_axes(b, out, b.context.micro, ranks));
  return rearrange(b, back, qkv.rows, ranks * out.width,
                   {{{.run = out.width,
                      .axes = {{ranks, qkv.rows * out.width, out.width}, {qkv.rows, out.width, ranks * out.width}}}}});
}

}  // namespace

Matrix fused_attention(Builder& b, const FusedAttention& attention, const Matrix& qkv) {
  const Context& context = b.context;
  const Blocks blocks(b, attention, qkv, context.cp, context.pieces());
  // Where no document crosses a chunk's edge, the ring has nothing to pass.
  if (!context.cp || context.cp_comm == ContextComm::kRing || blocks.reach() == 0) return blocks.ring();
  return context.cp_comm == ContextComm::kAllGather ? blocks.all_gather() : ulysses(b, attention, qkv);
}

}  // namespace meshwright::nn
