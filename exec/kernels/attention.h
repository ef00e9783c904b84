#pragma once

#include "exec/kernels/device.h"

namespace meshwright::kernels {

/// Grouped-query attention of a block of queries over a block of keys. Scores exist for one tile of queries at a time,
/// as large as the device's workspace allows, and each tile takes three launches forward and four backward.
struct Attention {
  int batch = 0, queries = 0, keys = 0, heads = 0, kv_heads = 0, width = 0, value_width = 0;
  /// Query i sees the keys j with i + offset - window < j, and if causal, j <= i + offset. One that sees none gets
  /// zeros, and a log-sum-exp of minus infinity.
  std::int64_t offset = 0, window = INT64_MAX;
  bool causal = true;
  float scale = 1;
  Heads q, k, v, out;    // q, k, v and dout have one type
  float* lse = nullptr;  // [batch, heads, queries]
  /// For the backward pass, which takes `out` and `lse` as given: they may be those of more keys than these.
  Heads dout, dq, dk, dv;
  bool accumulate = false;  // to dq, dk and dv

  void forward(Device& device) const;
  void backward(Device& device) const;
};

}  // namespace meshwright::kernels
