#pragma once

#include <array>
#include <string_view>

/// The kernels that have real arithmetic: the contract between the training planner and the back ends.
///
/// Each entry lists Kernel::operands, Kernel::integers and Kernel::reals in order. Operands are dense and row-major,
/// aligned to their element only, and never overlap. All arithmetic is float32, rounded to nearest when stored.
///   T   float32, bfloat16 or float16, the same for all of a kernel's T operands
///   F   float32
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

/// x T [rows, 2 * width], y T [rows, width]; rows, width. A row of x is gate, then up.  y = gate * sigmoid(gate) * up.
inline constexpr std::string_view kSwiglu = "swiglu";
/// x T, dy T, dx T [rows, 2 * width]; rows, width.  dx = the gradient of gate, then of up.
inline constexpr std::string_view kSwigluBackward = "swiglu_backward";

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

/// Any operands. It does nothing: it stands for time and memory that a framework spends without changing any result.
inline constexpr std::string_view kOverhead = "overhead";

/// A plan with a kernel of any other name runs only with --compute timed.
inline constexpr std::array kReal = {kMatmul,
                                     kAdd,
                                     kAddBias,
                                     kBiasGradient,
                                     kEmbedding,
                                     kEmbeddingGradient,
                                     kRmsNorm,
                                     kRmsNormBackward,
                                     kRmsNormGradient,
                                     kRotaryTable,
                                     kRotary,
                                     kAttention,
                                     kAttentionBackward,
                                     kSwiglu,
                                     kSwigluBackward,
                                     kLogitSummary,
                                     kCrossEntropy,
                                     kCrossEntropyBackward,
                                     kSumSquares,
                                     kStepControl,
                                     kAdamW,
                                     kOverhead};

}  // namespace meshwright::kernels
