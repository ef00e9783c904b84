#include "exec/kernels/catalogue.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "exec/kernels/arguments.h"
#include "exec/kernels/attention.h"
#include "exec/kernels/context.h"
#include "exec/kernels/experts.h"
#include "model/plan/kernels.h"

namespace meshwright::kernels {
namespace {

using std::int64_t;

/// total += scale * the sum of x or of its squares, as a tree in a fixed order. `partial` has room for every level.
void sum_into(Device& device, const float* x, int64_t count, bool square, float scale, float* partial, float* total) {
  while (count > kPiece) {
    device.run(PieceSums{x, partial, count, 1, square, false}, pieces(count, kPiece), kPiece);
    count = pieces(count, kPiece);
    x = partial;
    partial += count;
    square = false;
  }
  device.run(PieceSums{x, total, count, scale, square, true}, 1, count);
}
int64_t partial_sums(int64_t count) { return 2 * pieces(count, kPiece); }

/// A tree in a fixed order: bands of rows are summed side by side, then bands of their sums, and so on.
Launch column_sums(Array dy, Array x, const float* inverse, float* sums, int rows, int width) {
  return [=](Device& device) {
    constexpr int kBand = 32;
    const int64_t strips = pieces(width, ColumnSums::kStrip), size = int64_t{kBand} * ColumnSums::kStrip;
    ColumnSums level{dy, x, inverse, device.workspace(2 * pieces(rows, kBand) * width), rows, kBand, width, false};
    while (level.rows > kBand) {
      const int64_t bands = pieces(level.rows, kBand);
      device.run(level, bands * strips, size);
      level = {{level.sums}, {}, nullptr, level.sums + bands * width, bands, kBand, width, false};
    }
    device.run(ColumnSums{level.dy, level.x, level.inverse, sums, level.rows, kBand, width, true}, strips, size);
  };
}

Launch matmul(const Arguments& in) {
  const auto [m, n, k, transpose_a, transpose_b] = in.sizes<5>();
  const Matrix a{in.array(0), transpose_a != 0 ? m : k, 0, transpose_a != 0};
  const Matrix b{in.array(1), transpose_b != 0 ? k : n, 0, transpose_b != 0};
  const Matmul product{a, b, {in.array(2), n}, m, n, k, 1, in.real(0), in.updates(2)};
  in.require(a.at.dtype == b.at.dtype && (product.c.at.dtype == a.at.dtype || product.c.at.dtype == DType::kFloat32),
             "the operands' types differ");
  if (m == 0 || n == 0 || k == 0) return launch_of(CopyRows{{}, product.c.at, 0, n, n}, product.accumulate ? 0 : m, n);
  return [product](Device& device) { device.multiply(product); };
}

Launch add(const Arguments& in) {
  const int64_t count = in.count(0);
  return launch_of(Add{in.array(0), in.array(1), in.array(2), count, kPiece, kPiece}, pieces(count, kPiece), kPiece);
}

Launch add_bias(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  const Array y = in.array(1);
  return launch_of(Add{y, in.array(0), y, int64_t{rows} * width, 0, width}, rows, width);
}

Launch bias_gradient(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return column_sums(in.array(0), {}, nullptr, in.floats(1), rows, width);
}

Launch embedding(const Arguments& in) {
  const auto [batch, seq, width, first, count] = in.sizes<5>();
  return launch_of(Embedding{in.tokens(0, seq, first, count), in.array(1), in.array(2), width}, int64_t{batch} * seq,
                   width);
}

Launch embedding_gradient(const Arguments& in) {
  const auto [batch, seq, width, first, count] = in.sizes<5>();
  const int64_t rows = int64_t{batch} * seq;
  const Tokens tokens = in.tokens(0, seq, first, count);
  const int64_t padding = in.has_integer(5) ? tokens.place(in.count(5)) : -1;
  return launch_of(EmbeddingGradient{tokens, in.array(1), in.floats(2), rows, width, padding},
                   std::min(count, EmbeddingGradient::kClasses), rows * width / EmbeddingGradient::kClasses);
}

Launch rms_norm(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return launch_of(RmsNorm{in.array(0), in.array(1), in.array(2), in.floats(3), width, in.real(0)}, rows, width);
}

Launch rms_norm_backward(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return launch_of(
      RmsNormBackward{in.array(0), in.array(1), in.array(3), in.array(4), in.floats(2), width, in.updates(4)}, rows,
      width);
}

Launch rms_norm_gradient(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return column_sums(in.array(2), in.array(0), in.floats(1), in.floats(3), rows, width);
}

Launch rotary_table(const Arguments& in) {
  const auto [seq, width] = in.sizes<2>();
  float* table = in.floats(0);
  std::vector<RotaryTable> bodies;
  for (int first = 0; first < width / 2; first += RotaryTable::kMost) {
    RotaryTable body{table + first, width / 2, std::min(RotaryTable::kMost, width / 2 - first), in.real(0), {}};
    for (int i = 0; i < body.count; ++i) body.frequencies[i] = in.real(1 + first + i);
    bodies.push_back(body);
  }
  return [bodies, positions = seq](Device& device) {
    for (const RotaryTable& body : bodies) device.run(body, positions, body.count);
  };
}

Launch rotary(const Arguments& in) {
  const auto [rows, seq, heads, turned, width] = in.sizes<5>();
  return launch_of(Rotary{in.array(0), in.array(2), in.floats(1), seq, heads, turned, width, in.real(0)}, rows,
                   int64_t{heads} * width);
}

/// The queries, keys and values in rows that hold all three.
std::tuple<Heads, Heads, Heads> split_qkv(Array qkv, const Attention& of) {
  const int64_t queries = int64_t{of.heads} * of.width, keys = int64_t{of.kv_heads} * of.width;
  const auto from = [&](int64_t column) { return Heads{qkv + column, queries + 2 * keys, of.width}; };
  return {from(0), from(queries), from(queries + keys)};
}

Attention read_attention(const Arguments& in) {
  const auto [batch, seq, heads, kv_heads, width] = in.sizes<5>();
  Attention pass{batch, seq, seq, heads, kv_heads, width, width, 0, in.count(5), true, in.real(0)};
  std::tie(pass.q, pass.k, pass.v) = split_qkv(in.array(0), pass);
  pass.out = {in.array(1), int64_t{heads} * width, width};
  pass.lse = in.floats(2);
  return pass;
}

Launch attention(const Arguments& in) {
  return [pass = read_attention(in)](Device& device) { pass.forward(device); };
}

Launch attention_backward(const Arguments& in) {
  Attention pass = read_attention(in);
  pass.dout = {in.array(3), pass.out.row_stride, pass.width};
  std::tie(pass.dq, pass.dk, pass.dv) = split_qkv(in.array(4), pass);
  in.require(pass.dout.at.dtype == pass.q.at.dtype, "the operands' types differ");
  return [pass](Device& device) { pass.backward(device); };
}

Launch swiglu(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return launch_of(Swiglu{in.array(0), in.array(1), width}, rows, width);
}

Launch swiglu_backward(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return launch_of(SwigluBackward{in.array(0), in.array(1), in.array(2), width}, rows, width);
}

Launch logit_summary(const Arguments& in) {
  const auto [batch, seq, first, count] = in.sizes<4>();
  const int64_t rows = int64_t{batch} * seq;
  return launch_of(LogitSummary{in.tokens(1, seq, first, count), in.array(0), in.floats(2)}, rows, count);
}

Launch cross_entropy(const Arguments& in) {
  const auto [parts, rows] = in.sizes<2>();
  const RowLoss body{in.floats(0), in.floats(1), nullptr, rows, parts};
  return [body, loss = in.floats(2), scale = in.real(0)](Device& device) {
    RowLoss placed = body;
    placed.losses = device.workspace(body.rows + partial_sums(body.rows));
    device.run(placed, body.rows, body.parts);
    sum_into(device, placed.losses, body.rows, false, scale, placed.losses + body.rows, loss);
  };
}

Launch cross_entropy_backward(const Arguments& in) {
  const auto [batch, seq, first, count] = in.sizes<4>();
  const int64_t rows = int64_t{batch} * seq;
  return launch_of(CrossEntropyBackward{in.tokens(1, seq, first, count), in.array(0), in.array(in.has(4) ? 4 : 0),
                                        in.floats(2), in.floats(3), in.real(0)},
                   rows, count);
}

Launch sum_squares(const Arguments& in) {
  const int64_t count = in.count(0);
  return [count, x = in.floats(0), total = in.floats(1), scale = in.real(0)](Device& device) {
    sum_into(device, x, count, true, scale, device.workspace(partial_sums(count)), total);
  };
}

Launch step_control(const Arguments& in) {
  return launch_of(StepControl{in.floats(0), in.floats(1), in.floats(2), static_cast<float>(in.count(0)), in.real(0)},
                   1, 1);
}

Launch adamw(const Arguments& in) {
  const int64_t count = in.count(0);
  const AdamW body{.gradient = in.floats(0),
                   .steps = in.floats(1),
                   .factor = in.floats(2),
                   .weight = in.floats(3),
                   .mean = in.floats(4),
                   .variance = in.floats(5),
                   .copy = in.array(6),
                   .count = count,
                   .lr = in.real(0),
                   .mean_rate = static_cast<float>(1 - in.exact(1)),
                   .variance_rate = static_cast<float>(1 - in.exact(2)),
                   .log_beta1 = static_cast<float>(std::log(in.exact(1))),
                   .log_beta2 = static_cast<float>(std::log(in.exact(2))),
                   .epsilon = in.real(3),
                   .decay = static_cast<float>(1 - in.exact(0) * in.exact(4))};
  return launch_of(body, pieces(count, kPiece), kPiece);
}

struct Entry {
  std::string_view name;
  Launch (*prepare)(const Arguments&);
};

constexpr Entry kEntries[] = {
    {kMatmul, matmul},
    {kAdd, add},
    {kAddBias, add_bias},
    {kBiasGradient, bias_gradient},
    {kEmbedding, embedding},
    {kEmbeddingGradient, embedding_gradient},
    {kRmsNorm, rms_norm},
    {kRmsNormBackward, rms_norm_backward},
    {kRmsNormGradient, rms_norm_gradient},
    {kRotaryTable, rotary_table},
    {kRotary, rotary},
    {kAttention, attention},
    {kAttentionBackward, attention_backward},
    {kSwiglu, swiglu},
    {kSwigluBackward, swiglu_backward},
    {kLogitSummary, logit_summary},
    {kCrossEntropy, cross_entropy},
    {kCrossEntropyBackward, cross_entropy_backward},
    {kSumSquares, sum_squares},
    {kStepControl, step_control},
    {kAdamW, adamw},
    {kCrossEntropyInPlace, cross_entropy_backward},
    {kLatentRotary, latent_rotary},
    {kLatentRotaryBackward, latent_rotary_backward},
    {kBlockAttention, block_attention},
    {kBlockAttentionBackward, block_attention_backward},
    {kRoute, route},
    {kRouteBackward, route_backward},
    {kCountTokens, count_tokens},
    {kDropTokens, drop_tokens},
    {kSortTokens, sort_tokens},
    {kSortTokensBackward, sort_tokens_backward},
    {kPermute, permute},
    {kUnpermute, unpermute},
    {kGroupedMatmul, grouped_matmul},
    {kExpertSwiglu, expert_swiglu},
    {kExpertSwigluBackward, expert_swiglu_backward},
    {kWeighRows, weigh_rows},
    {kWeighRowsBackward, weigh_rows_backward},
};

const Entry* find_entry(std::string_view name) {
  for (const Entry& entry : kEntries) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

}  // namespace

Launch prepare(const MwKernel& kernel) {
  const Arguments arguments(kernel);
  if (is_placeholder(kernel.name)) return [](Device& /*device*/) {};
  const Entry* entry = find_entry(kernel.name);
  arguments.require(entry != nullptr, "it has no real arithmetic");
  return entry->prepare(arguments);
}

}  // namespace meshwright::kernels

bool meshwright::has_kernel(std::string_view name) { return kernels::is_real(name); }
