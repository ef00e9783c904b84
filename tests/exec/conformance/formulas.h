#pragma once

#include <cstdint>

#include "tests/exec/conformance/rig.h"

/// The forward arithmetic of model/plan/kernels.h, in plain loops over doubles.
namespace meshwright::testing::formulas {

struct AttentionShape {
  int batch, seq, heads, kv_heads, width, window;
};

Reals matmul(const Reals& a, const Reals& b, int m, int n, int k, bool transpose_a, bool transpose_b);
Reals add_bias(const Reals& x, const Reals& bias);
Reals embedding(const Reals& tokens, const Reals& table, int width, int first);
Reals rms_norm(const Reals& x, const Reals& weight, double epsilon);
Reals rotary(const Reals& x, const Reals& frequencies, double amplitude, int seq, int heads, int turned);
Reals attention(const Reals& qkv, const AttentionShape& shape, double scale);
Reals swiglu(const Reals& x, int width);
/// The sum over rows.
double cross_entropy(const Reals& logits, const Reals& targets);

}  // namespace meshwright::testing::formulas
