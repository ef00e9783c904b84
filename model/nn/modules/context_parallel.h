#pragma once

#include "model/nn/builder.h"

namespace meshwright::nn {

/// Fused attention over the heads of one tensor-parallel rank.
struct FusedAttention {
  std::int64_t heads = 0, key_value_heads = 0, head_dim = 0, value_dim = 0;
  /// Neither is longer than the sequence. See block_attention in model/plan/kernels.h.
  std::int64_t window = 0, document = 0;
  double scale = 1;
  /// For one head and a whole sequence: of a query and a key that it sees.
  double pairs = 0;
  /// Whatever else the kernels read.
  std::vector<Operand> also_read;
};

/// Takes the rank's own positions, and reaches those of the other context-parallel ranks as the job says.
Matrix fused_attention(Builder& b, const FusedAttention& attention, const Matrix& qkv);

}  // namespace meshwright::nn
