#pragma once

#include <cstdint>
#include <string_view>

/// The kernels that have real arithmetic: their names and formulas. kernel_signature.h has their types, shapes and
/// work.
///
/// Each entry lists Kernel::operands, Kernel::integers and Kernel::reals in order. Operands are dense and row-major,
/// aligned to their element only, and never overlap. All arithmetic is float32, rounded to nearest when stored.
///   T   float32, bfloat16 or float16, the same for all of a kernel's T operands
///   F   float32
///   I   int32
///   ids int64 [batch, seq + 1]. Row r = b * seq + s has token ids[b][s] and target ids[b][s + 1].
/// `=` overwrites, `+=` adds to what is there, and `(+)=` adds if the operand's access is kUpdate, else overwrites.
namespace meshwright::kernels {

/// a T, b T, c T or F; m, n, k, transpose_a, transpose_b; scale.
/// c[m, n] (+)= scale * A[m, k] B[k, n]. `a` is stored [k, m] if transpose_a, and `b` is stored [n, k] if transpose_b.
inline constexpr std::string_view kMatmul = "matmul";

/// x T, y T, z T; count.  z = x + y.
inline constexpr std::string_view kAdd = "add";
/// bias T [width], y T [rows, width]; rows, width.  y[r] += bias.
inline constexpr std::string_view kAddBias = "add_bias";
/// dy T [rows, width], dbias F [width]; rows, width.  dbias += the sum of dy's rows.
inline constexpr std::string_view kBiasGradient = "bias_gradient";

/// ids, table T [count, width], y T [batch * seq, width]; batch, seq, width, first, count.
/// y[r] = table[token - first] if first <= token < first + count, else zeros.
inline constexpr std::string_view kEmbedding = "embedding";
/// ids, dy T, dtable F [count, width]; the same integers, and optionally the padding token.
/// dtable[token - first] += dy[r] for tokens in the range, but for that one.
inline constexpr std::string_view kEmbeddingGradient = "embedding_gradient";

/// x T [rows, width], weight T [width], y T, inverse F [rows]; rows, width; epsilon.
/// inverse[r] = 1 / sqrt(mean(x[r]^2) + epsilon);  y[r] = x[r] * inverse[r] * weight.
inline constexpr std::string_view kRmsNorm = "rms_norm";
/// x T, weight T, inverse F, dy T, dx T; rows, width.
/// With g = dy[r] * weight and u = x[r] * inverse[r]:  dx[r] (+)= inverse[r] * (g - u * mean(g * u)).
inline constexpr std::string_view kRmsNormBackward = "rms_norm_backward";
/// x T, inverse F, dy T, dweight F [width]; rows, width.  dweight += the sum over r of dy[r] * x[r] * inverse[r].
inline constexpr std::string_view kRmsNormGradient = "rms_norm_gradient";

/// table F [seq, width]; seq, width; amplitude, then width / 2 frequencies. With angle = float(s) * float(frequency i):
/// table[s][i] = amplitude * cos(angle);  table[s][width / 2 + i] = amplitude * sin(angle).
inline constexpr std::string_view kRotaryTable = "rotary_table";
/// x T [rows, heads, width], table F [seq, width], y T; rows, seq, heads, turned, width; sign (1, or -1 for the
/// gradient). With c and z = sign * sin from table[r % seq], and lo and hi the halves of a head, the first `turned`
/// heads give y.lo = x.lo * c - x.hi * z and y.hi = x.hi * c + x.lo * z. The other heads are copied.
inline constexpr std::string_view kRotary = "rotary";

/// qkv T [batch, seq, heads + 2 * kv_heads, width], out T [batch, seq, heads, width], lse F [batch, heads, seq];
/// batch, seq, heads, kv_heads, width, window; scale. A row of qkv holds its query heads, then keys, then values, and
/// query head h uses key head h / (heads / kv_heads). Query i sees keys j with i - window < j <= i; window >= 1.
/// With score = scale * q . k:  lse = log(sum(exp(score)));  out = sum(exp(score - lse) * v).
inline constexpr std::string_view kAttention = "attention";
/// qkv T, out T, lse F, dout T, dqkv T; the same integers and real.  dqkv = the gradient of all of qkv.
inline constexpr std::string_view kAttentionBackward = "attention_backward";

/// queries T [rows, heads, plain + turned], latent T [rows, heads, plain + value_width], shared T [rows, turned],
/// table F [seq, turned], qkv T; rows, seq, heads, plain, turned, value_width, interleaved. For MLA, a row of qkv is
/// the queries, then each head's key (its plain part, then `shared`), then the values. The last `turned` of a query or
/// key turn as in `rotary`; if `interleaved`, neighbours make the pairs.
inline constexpr std::string_view kLatentRotary = "latent_rotary";
/// The gradients of the same operands: dqkv is read, and the first three are written. The same integers.
inline constexpr std::string_view kLatentRotaryBackward = "latent_rotary_backward";

/// qkv T, out T [batch, pieces * chunk, heads, value_width], lse F [batch, pieces * chunk, heads], scratch F, and
/// optionally kv T [owners, batch, key_pieces, chunk - skip, kv_heads * (width + value_width)]; batch, heads, kv_heads,
/// width, value_width, chunk, pieces, ranks, position, window, document, first_owner, owners, first_piece, key_pieces,
/// skip; scale. Attention of one rank's queries to some ranks' keys. The sequence is ranks * pieces chunks: rank r
/// has chunk r and, with two pieces, chunk 2 * ranks - 1 - r. Owners count round the ranks, and each chunk of kv lacks
/// its first `skip` rows. Without kv, the keys are those of qkv. Query i sees keys j with i - window < j <= i and
/// i / document = j / document. If `out` is updated, the result is merged into it and `lse` by log-sum-exp.
inline constexpr std::string_view kBlockAttention = "block_attention";
/// qkv T, out T, lse F, scratch F, dout T, dqkv T, and optionally kv T and dkv T; the same integers and real. `out` and
/// `lse` are those of all keys. dqkv and dkv (+)= these keys' terms of the gradient.
inline constexpr std::string_view kBlockAttentionBackward = "block_attention_backward";

/// The place in the sequence of one of a rank's chunks.
constexpr std::int64_t chunk_of(std::int64_t rank, std::int64_t piece, std::int64_t ranks) {
  return piece == 0 ? rank : 2 * ranks - 1 - rank;
}

/// x T [rows, 2 * width], y T [rows, width]; rows, width. A row of x is gate, then up.  y = gate * sigmoid(gate) * up.
inline constexpr std::string_view kSwiglu = "swiglu";
/// x T, dy T, dx T [rows, 2 * width]; rows, width.  dx = the gradient of gate, then of up.
inline constexpr std::string_view kSwigluBackward = "swiglu_backward";

// Routes are F [rows, 2 * chosen]: a row's experts, or -1 for none, and then their weights. In their gradient the first
// half is zero.

/// logits T [rows, experts], scores F [rows, experts], routes, and optionally bias T or F [experts]; rows, experts,
/// chosen, sigmoid, normalize, groups, kept_groups, group_top, seed; scale. scores = softmax or sigmoid of the logits.
/// Experts are ranked by score + bias, or with a seed other than 0 at random; ties go to the first. A group counts the
/// sum of its best `group_top` (1 or 2), and only the best `kept_groups` are chosen from.
/// weight = scale * score, over the sum of the chosen scores if `normalize`.
inline constexpr std::string_view kRoute = "route";
/// scores F, routes, droutes, dlogits T, and optionally counts F [experts] and loss_scale F [1]; the first five
/// integers; scale, balance. With counts, the loss also has balance * the sum over rows and experts of
/// counts * score / (the row's sum of scores).
inline constexpr std::string_view kRouteBackward = "route_backward";
/// routes, counts F [experts]; rows, experts, chosen.  counts = how many rows chose each expert.
inline constexpr std::string_view kCountTokens = "count_tokens";
/// routes, kept routes; rows, experts, chosen, capacity. An expert keeps its first `capacity` rows.
inline constexpr std::string_view kDropTokens = "drop_tokens";
/// routes, slots I [rows, chosen], counts I [bins], sorted routes [bound, 2 * (1 if span is 1, else chosen)]; rows,
/// chosen, bound, bins, span, modulus, padded. Expert e is in bin e / span. A row is copied once for each of its bins,
/// and the copies lie by bin and then by row: packed, or if `padded`, bound / bins to a bin, which `counts` then says.
/// slots = the copy that serves each choice, or -1. A copy's routes are those of its bin, as e % modulus; other rows
/// have none. Copies past the bound are counted but not made.
inline constexpr std::string_view kSortTokens = "sort_tokens";
/// slots I, dsorted, droutes; rows, chosen, bound, bins, span.
inline constexpr std::string_view kSortTokensBackward = "sort_tokens_backward";
/// x T [rows, width], slots I, y T [bound, width]; rows, chosen, bound, width, padded.  y[slot] = x[row]. Other rows of
/// y are zeros if `padded`, and else undefined.
inline constexpr std::string_view kPermute = "permute";
/// y T, slots I, x T; rows, chosen, bound, width.  x[row] = the sum of y over the row's distinct slots.
inline constexpr std::string_view kUnpermute = "unpermute";
/// x T [bound, k], weights T [groups, n, k], y T [bound, n], and optionally sizes I [groups] in host memory; bound,
/// groups, n, k, form, first, count. The rows are packed groups, of equal size without `sizes`. For `count` groups from
/// `first`, by form:  0: y = x W';  1: x = y W;  2: W (+)= y' x, where W may be F. Other rows are left as they are.
inline constexpr std::string_view kGroupedMatmul = "grouped_matmul";
/// x T [rows, 2 * width], routes [rows, 2], y T [rows, width]; rows, width, weighted, padded. As swiglu, times the
/// row's weight if `weighted`. Unless `padded`, rows without an expert are skipped.
inline constexpr std::string_view kExpertSwiglu = "expert_swiglu";
/// x T, routes, dy T, dx T, droutes; the same integers.
inline constexpr std::string_view kExpertSwigluBackward = "expert_swiglu_backward";
/// x T [rows, width], routes [rows, 2], y T; rows, width.  y = weight * x, or zeros in a row without an expert.
inline constexpr std::string_view kWeighRows = "weigh_rows";
/// x T, routes, dy T, dx T, droutes; rows, width.
inline constexpr std::string_view kWeighRowsBackward = "weigh_rows_backward";

/// logits T [batch * seq, count], ids, summary F [batch * seq, 3]; batch, seq, first, count. For the part of the
/// vocabulary that starts at `first`:  summary[r] = {most = max(logits[r]), sum(exp(logits[r] - most)),
/// logits[r][target - first] or 0 if the target is not in the part}.
inline constexpr std::string_view kLogitSummary = "logit_summary";
/// summaries F [parts, rows, 3], lse F [rows], loss F [1]; parts, rows; scale.
/// lse[r] = log(sum over parts of sum * exp(most));  loss += scale * the sum over r of (lse[r] - the target's logit).
inline constexpr std::string_view kCrossEntropy = "cross_entropy";
/// logits T, ids, lse F, loss_scale F [1], dlogits T; batch, seq, first, count; scale.
/// dlogits[r][v] = scale * loss_scale * (exp(logits[r][v] - lse[r]) - (1 if first + v is the target, else 0)).
inline constexpr std::string_view kCrossEntropyBackward = "cross_entropy_backward";

/// As cross_entropy_backward without its last operand: the gradient replaces the logits.
inline constexpr std::string_view kCrossEntropyInPlace = "cross_entropy_in_place";

/// x F, total F [1]; count; scale.  total += scale * sum(x^2). An infinity or NaN in x makes the total not finite.
inline constexpr std::string_view kSumSquares = "sum_squares";
/// total F [1], state F [3], factor F [1]; interval; max_norm. The state is {steps, loss_scale, clean_steps}, `total`
/// the sum of squares of the scaled gradients, and an interval of 0 means that the loss scale is fixed.
///   If interval > 0 and total is not finite: factor = 0; loss_scale = max(loss_scale / 2, 1); clean_steps = 0.
///   Else: steps += 1; factor = 1 / loss_scale, times min(1, max_norm / (sqrt(total) / loss_scale + 1e-6)) if
///   max_norm > 0; then, if interval > 0 and ++clean_steps >= interval, loss_scale *= 2 and clean_steps = 0.
inline constexpr std::string_view kStepControl = "step_control";
/// gradient F, steps F [1], factor F [1], weight F, mean F, variance F, and optionally copy T; count;
/// lr, beta1, beta2, epsilon, weight_decay. A factor of 0 changes nothing but `copy`. Else, with g = gradient * factor:
///   mean = beta1 * mean + (1 - beta1) * g;  variance = beta2 * variance + (1 - beta2) * g^2;
///   weight = weight * (1 - lr * weight_decay)
///            - lr / (1 - beta1^steps) * mean / (sqrt(variance) / sqrt(1 - beta2^steps) + epsilon).
/// Then copy = weight. Under offload all its operands are in host memory.
inline constexpr std::string_view kAdamW = "adamw";

// These take any operands and change nothing. They stand for time and memory that a framework spends.

/// The device waits for the host.
inline constexpr std::string_view kHostTime = "host_time";
/// The same, while the host reads how many tokens each expert has.
inline constexpr std::string_view kTokenCounts = "token_counts";
/// Memory traffic, and memory kept, beyond that of fused kernels.
inline constexpr std::string_view kExtraTraffic = "extra_traffic";
/// What a collective takes beyond its time in a benchmark.
inline constexpr std::string_view kNetworkDelay = "network_delay";
/// The pieces of a matmul that run beside its own collective.
inline constexpr std::string_view kOverlappedMatmul = "overlapped_matmul";
/// Any of those, in plans of format 1.
inline constexpr std::string_view kOverhead = "overhead";

}  // namespace meshwright::kernels
