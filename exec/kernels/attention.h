#pragma once

#include "exec/kernels/device.h"

namespace meshwright::kernels {

/// Causal grouped-query attention, as model/plan/kernels.h defines it. Scores exist for one tile of queries at a
/// time, so the workspace grows with the sequence's length and not with its square.
struct Attention {
  int batch = 0, seq = 0, heads = 0, kv_heads = 0, width = 0, window = 0;
  float scale = 1;
  Array qkv, out;
  float* lse = nullptr;
  Array dout, dqkv;  // for the backward pass

  void forward(Device& device) const;
  void backward(Device& device) const;
};

}  // namespace meshwright::kernels
