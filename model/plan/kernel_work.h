#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "model/plan/op.h"

/// The arithmetic of the two kinds of kernel that use tensor cores. Signatures, modules and calibration all count it
/// here.
namespace meshwright::kernels {

/// `batch` products of m x k by k x n, each operand read or written once. Sizes are reals so that nothing overflows.
inline Work product_work(double batch, double m, double n, double k, DType dtype = DType::kBFloat16) {
  const auto whole = [](double size) { return static_cast<std::int64_t>(std::min(size, 0x1p62)); };
  return {.kind = Work::Kind::kMatmul,
          .dtype = dtype,
          .flops = 2 * batch * m * n * k,
          .bytes = batch * (m * k + k * n + m * n) * static_cast<double>(size_of(dtype)),
          .batch = whole(batch),
          .m = whole(m),
          .n = whole(n),
          .k = whole(k)};
}

/// The sum over a sequence's positions of the keys that each sees: its own and earlier ones, `most` at most.
inline double causal_pairs(double length, double most) {
  const double keys = std::min(length, most);
  return length * keys - keys * (keys - 1) / 2;
}

/// One launch of fused attention.
struct AttentionShape {
  std::int64_t heads = 0;  // of all sequences
  std::int64_t queries = 0, keys = 0;
  std::int64_t width = 0, value_width = 0;
  /// For each head, of a query and a key that it sees.
  double pairs = 0;
  /// Of the queries, keys, values and results.
  double bytes = 0;
};

inline Work attention_work(const AttentionShape& shape, bool backward, DType dtype = DType::kBFloat16) {
  // The backward pass makes five products for the forward's two.
  const double times = backward ? 2.5 : 1;
  return {.kind = Work::Kind::kAttention,
          .dtype = dtype,
          .flops = times * 2 * shape.pairs * static_cast<double>(shape.heads) *
                   (static_cast<double>(shape.width) + static_cast<double>(shape.value_width)),
          .bytes = times * shape.bytes,
          .batch = shape.heads,
          .m = shape.queries,
          .n = shape.keys,
          .k = shape.width};
}

/// The bytes that a kernel moves if it goes over each operand once.
inline double traffic_of(const std::vector<Operand>& operands) {
  double bytes = 0;
  for (const Operand& operand : operands)
    bytes += static_cast<double>(operand.bytes) * (operand.access == Access::kUpdate ? 2 : 1);
  return bytes;
}

}  // namespace meshwright::kernels
