#include "model/plan/kernel_signature.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "model/plan/kernels.h"

// Back ends compile this file too, so it uses nothing of the model library but headers.
namespace meshwright::kernels {
namespace {

using Parameter = Signature::Parameter;
using Type = Signature::Type;

/// A kernel's integers, as reals so that no product overflows.
class Sizes {
 public:
  explicit Sizes(std::span<const std::int64_t> given) : given_(given) {}

  template <std::size_t kCount>
  std::array<double, kCount> first() {
    std::array<double, kCount> values{};
    for (std::size_t i = 0; i < std::min(kCount, given_.size()); ++i) values[i] = static_cast<double>(given_[i]);
    enough_ = kCount <= given_.size();
    return values;
  }
  bool enough() const { return enough_; }

 private:
  std::span<const std::int64_t> given_;
  bool enough_ = true;
};

Parameter real(std::string_view name, double elements) { return {name, Type::kReal, elements}; }
Parameter floats(std::string_view name, double elements = 1) { return {name, Type::kFloat32, elements}; }
Parameter ints(std::string_view name, double elements) { return {name, Type::kInt32, elements}; }
Parameter ids(double batch, double seq) { return {"ids", Type::kInt64, batch * (seq + 1)}; }
std::int64_t whole(double size) { return static_cast<std::int64_t>(std::min(size, 0x1p62)); }
bool divides(double part, double size) { return part > 0 && std::fmod(size, part) == 0; }

Signature matmul(Sizes& in) {
  const auto [m, n, k, transpose_a, transpose_b] = in.first<5>();
  return {{real("a", m * k), real("b", k * n), real("c", m * n)}, 1, 0, product_work(1, m, n, k)};
}

Signature grouped_matmul(Sizes& in) {
  const auto [bound, groups, n, k, form, first, count] = in.first<7>();
  const double rows = std::ceil(bound / std::max(groups, 1.0));
  const Work work = form == 0   ? product_work(count, rows, n, k)
                    : form == 1 ? product_work(count, rows, k, n)
                                : product_work(count, n, k, rows);
  return {{real("x", bound * k), real("weights", groups * n * k), real("y", bound * n), ints("sizes", groups)},
          0,
          1,
          work,
          groups > 0 && form <= 2 && first + count <= groups};
}

Signature add(Sizes& in) {
  const auto [count] = in.first<1>();
  return {{real("x", count), real("y", count), real("z", count)}};
}

Signature add_bias(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return {{real("bias", width), real("y", rows * width)}};
}

Signature bias_gradient(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return {{real("dy", rows * width), floats("dbias", width)}};
}

Signature embedding(Sizes& in) {
  const auto [batch, seq, width, first, count] = in.first<5>();
  return {{ids(batch, seq), real("table", count * width), real("y", batch * seq * width)}};
}

Signature embedding_gradient(Sizes& in) {
  const auto [batch, seq, width, first, count] = in.first<5>();
  return {{ids(batch, seq), real("dy", batch * seq * width), floats("dtable", count * width)}};
}

Signature rms_norm(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return {{real("x", rows * width), real("weight", width), real("y", rows * width), floats("inverse", rows)}, 1};
}

Signature rms_norm_backward(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  const double all = rows * width;
  return {{real("x", all), real("weight", width), floats("inverse", rows), real("dy", all), real("dx", all)}};
}

Signature rms_norm_gradient(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return {{real("x", rows * width), floats("inverse", rows), real("dy", rows * width), floats("dweight", width)}};
}

Signature rotary_table(Sizes& in) {
  const auto [seq, width] = in.first<2>();
  return {{floats("table", seq * width)}, width < 2 ? 0 : 1 + whole(width / 2)};
}

Signature rotary(Sizes& in) {
  const auto [rows, seq, heads, turned, width] = in.first<5>();
  return {.operands = {real("x", rows * heads * width), floats("table", seq * width), real("y", rows * heads * width)},
          .reals = 1,
          .consistent = (seq > 0 || rows == 0) && turned <= heads && divides(2, width)};
}

Signature latent_rotary(Sizes& in) {
  const auto [rows, seq, heads, plain, turned, value_width, interleaved] = in.first<7>();
  return {.operands = {real("queries", rows * heads * (plain + turned)),
                       real("latent", rows * heads * (plain + value_width)), real("shared", rows * turned),
                       floats("table", seq * turned), real("qkv", rows * heads * (2 * (plain + turned) + value_width))},
          .consistent = seq > 0 && divides(2, turned)};
}

template <bool kBackward>
Signature attention(Sizes& in) {
  const auto [batch, seq, heads, kv_heads, width, window] = in.first<6>();
  const double qkv = batch * seq * (heads + 2 * kv_heads) * width, out = batch * seq * heads * width;
  const AttentionShape shape{whole(batch * heads), whole(seq),   whole(seq),
                             whole(width),         whole(width), causal_pairs(seq, window)};
  Signature signature{
      .operands = {real("qkv", qkv), real("out", out), floats("lse", batch * heads * seq)},
      .reals = 1,
      .work = attention_work(shape, kBackward),
      .consistent = width > 0 && window > 0 && (kv_heads > 0 ? heads > 0 && divides(kv_heads, heads) : heads == 0)};
  if (kBackward) signature.operands.insert(signature.operands.end(), {real("dout", out), real("dqkv", qkv)});
  return signature;
}

Signature block_attention(Sizes& in) {
  const auto [batch, heads, kv_heads, width, value_width, chunk, pieces, ranks, position, window, document, first_owner,
              owners, first_piece, key_pieces, skip] = in.first<16>();
  const double rows = batch * pieces * chunk, kv_width = kv_heads * (width + value_width);
  return {.operands = {real("qkv", rows * (heads * width + kv_width)), real("out", rows * heads * value_width),
                       floats("lse", rows * heads), floats("scratch", chunk * heads * (value_width + 1)),
                       real("kv", owners * batch * key_pieces * (chunk - skip) * kv_width)},
          .reals = 1,
          .optional = 1,
          .consistent = std::min({heads, width, value_width, pieces, window, document}) > 0 &&
                        divides(kv_heads, heads) && pieces <= 2 && position < ranks && owners <= ranks &&
                        first_piece + key_pieces <= pieces && skip < chunk};
}

Signature block_attention_backward(Sizes& in) {
  Signature signature = block_attention(in);
  std::vector<Parameter>& operands = signature.operands;
  operands.insert(operands.end() - 1, {real("dout", operands[1].elements), real("dqkv", operands[0].elements)});
  operands.push_back(real("dkv", operands.back().elements));
  signature.optional = 2;
  return signature;
}

Signature swiglu(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return {{real("x", 2 * rows * width), real("y", rows * width)}};
}

Signature swiglu_backward(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return {{real("x", 2 * rows * width), real("dy", rows * width), real("dx", 2 * rows * width)}};
}

Signature route(Sizes& in) {
  const auto [rows, experts, chosen, sigmoid, normalize, groups, kept_groups, group_top, seed] = in.first<9>();
  return {.operands = {real("logits", rows * experts), floats("scores", rows * experts),
                       floats("routes", 2 * rows * chosen), real("bias", experts)},
          .reals = 1,
          .optional = 1,
          .consistent = divides(groups, experts) && groups <= 64 && kept_groups <= groups &&
                        chosen <= experts / groups * kept_groups};
}

Signature route_backward(Sizes& in) {
  const auto [rows, experts, chosen, sigmoid, normalize] = in.first<5>();
  return {{floats("scores", rows * experts), floats("routes", 2 * rows * chosen), floats("droutes", 2 * rows * chosen),
           real("dlogits", rows * experts), floats("counts", experts), floats("loss_scale")},
          2,
          2};
}

Signature count_tokens(Sizes& in) {
  const auto [rows, experts, chosen] = in.first<3>();
  return {{floats("routes", 2 * rows * chosen), floats("counts", experts)}};
}

Signature drop_tokens(Sizes& in) {
  const auto [rows, experts, chosen, capacity] = in.first<4>();
  return {{floats("routes", 2 * rows * chosen), floats("kept", 2 * rows * chosen)}};
}

Signature sort_tokens(Sizes& in) {
  const auto [rows, chosen, bound, bins, span, modulus, padded] = in.first<7>();
  return {.operands = {floats("routes", 2 * rows * chosen), ints("slots", rows * chosen), ints("counts", bins),
                       floats("sorted", 2 * bound * (span == 1 ? 1 : chosen))},
          .consistent = std::min({chosen, bins, span, modulus}) > 0 && (padded == 0 || divides(bins, bound)) &&
                        rows * chosen < 0x1p31};
}

Signature sort_tokens_backward(Sizes& in) {
  const auto [rows, chosen, bound, bins, span] = in.first<5>();
  return {{ints("slots", rows * chosen), floats("dsorted", 2 * bound * (span == 1 ? 1 : chosen)),
           floats("droutes", 2 * rows * chosen)}};
}

Signature permute(Sizes& in) {
  const auto [rows, chosen, bound, width, padded] = in.first<5>();
  return {{real("x", rows * width), ints("slots", rows * chosen), real("y", bound * width)}};
}

Signature unpermute(Sizes& in) {
  const auto [rows, chosen, bound, width] = in.first<4>();
  return {{real("y", bound * width), ints("slots", rows * chosen), real("x", rows * width)}};
}

/// Rows with their routes, and a result that is `parts` times narrower.
Signature routed_rows(double rows, double width, double parts, bool backward) {
  Signature signature{
      {real("x", parts * rows * width), floats("routes", 2 * rows), real(backward ? "dy" : "y", rows * width)}};
  if (backward)
    signature.operands.insert(signature.operands.end(),
                              {real("dx", parts * rows * width), floats("droutes", 2 * rows)});
  return signature;
}

template <bool kBackward>
Signature expert_swiglu(Sizes& in) {
  const auto [rows, width, weighted, padded] = in.first<4>();
  return routed_rows(rows, width, 2, kBackward);
}

template <bool kBackward>
Signature weigh_rows(Sizes& in) {
  const auto [rows, width] = in.first<2>();
  return routed_rows(rows, width, 1, kBackward);
}

Signature logit_summary(Sizes& in) {
  const auto [batch, seq, first, count] = in.first<4>();
  return {{real("logits", batch * seq * count), ids(batch, seq), floats("summary", 3 * batch * seq)}};
}

Signature cross_entropy(Sizes& in) {
  const auto [parts, rows] = in.first<2>();
  return {{floats("summaries", 3 * parts * rows), floats("lse", rows), floats("loss")}, 1};
}

Signature cross_entropy_in_place(Sizes& in) {
  const auto [batch, seq, first, count] = in.first<4>();
  return {{real("logits", batch * seq * count), ids(batch, seq), floats("lse", batch * seq), floats("loss_scale")}, 1};
}

Signature cross_entropy_backward(Sizes& in) {
  Signature signature = cross_entropy_in_place(in);
  signature.operands.push_back(real("dlogits", signature.operands[0].elements));
  return signature;
}

Signature sum_squares(Sizes& in) { return {{floats("x", in.first<1>()[0]), floats("total")}, 1}; }

Signature step_control(Sizes& in) {
  in.first<1>();
  return {{floats("total"), floats("state", 3), floats("factor")}, 1};
}

Signature adamw(Sizes& in) {
  const auto [count] = in.first<1>();
  return {{floats("gradient", count), floats("steps"), floats("factor"), floats("weight", count), floats("mean", count),
           floats("variance", count), real("copy", count)},
          5,
          1};
}

Signature placeholder(Sizes& /*in*/) { return {}; }

struct Entry {
  std::string_view name;
  Signature (*describe)(Sizes&);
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
    {kAttention, attention<false>},
    {kAttentionBackward, attention<true>},
    {kLatentRotary, latent_rotary},
    {kLatentRotaryBackward, latent_rotary},
    {kBlockAttention, block_attention},
    {kBlockAttentionBackward, block_attention_backward},
    {kSwiglu, swiglu},
    {kSwigluBackward, swiglu_backward},
    {kRoute, route},
    {kRouteBackward, route_backward},
    {kCountTokens, count_tokens},
    {kDropTokens, drop_tokens},
    {kSortTokens, sort_tokens},
    {kSortTokensBackward, sort_tokens_backward},
    {kPermute, permute},
    {kUnpermute, unpermute},
    {kGroupedMatmul, grouped_matmul},
    {kExpertSwiglu, expert_swiglu<false>},
    {kExpertSwigluBackward, expert_swiglu<true>},
    {kWeighRows, weigh_rows<false>},
    {kWeighRowsBackward, weigh_rows<true>},
    {kLogitSummary, logit_summary},
    {kCrossEntropy, cross_entropy},
    {kCrossEntropyBackward, cross_entropy_backward},
    {kCrossEntropyInPlace, cross_entropy_in_place},
    {kSumSquares, sum_squares},
    {kStepControl, step_control},
    {kAdamW, adamw},
    {kHostTime, placeholder},
    {kTokenCounts, placeholder},
    {kExtraTraffic, placeholder},
    {kNetworkDelay, placeholder},
    {kOverlappedMatmul, placeholder},
    {kOverhead, placeholder},
};

const Entry* find_entry(std::string_view name) {
  const auto* found = std::ranges::find(kEntries, name, &Entry::name);
  return found != std::end(kEntries) ? found : nullptr;
}

}  // namespace

bool is_real(std::string_view name) { return find_entry(name) != nullptr; }

std::vector<std::string_view> real_names() {
  std::vector<std::string_view> names;
  for (const Entry& entry : kEntries) names.push_back(entry.name);
  return names;
}

bool is_placeholder(std::string_view name) {
  const Entry* entry = find_entry(name);
  return entry != nullptr && entry->describe == placeholder;
}

std::optional<Signature> signature_of(std::string_view name, std::span<const std::int64_t> integers) {
  const Entry* entry = find_entry(name);
  if (entry == nullptr) return std::nullopt;
  Sizes sizes(integers);
  Signature signature = entry->describe(sizes);
  if (!sizes.enough()) return std::nullopt;
  return signature;
}

Work work_of(std::string_view name, const std::vector<Operand>& operands, std::span<const std::int64_t> integers,
             DType arithmetic) {
  const std::optional<Signature> signature = signature_of(name, integers);
  Work work = signature ? signature->work : Work{};
  work.dtype = arithmetic;
  work.bytes = traffic_of(operands);
  return work;
}

}  // namespace meshwright::kernels
