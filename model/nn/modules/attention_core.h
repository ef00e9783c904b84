#pragma once

#include "model/nn/module.h"

namespace meshwright::nn {

/// Which earlier positions a query sees. Each limit is 0 for none.
struct Mask {
  /// Sliding-window attention: the last so many.
  std::int64_t window = 0;
  /// Chunked attention: those of its own run of so many.
  std::int64_t chunk = 0;
  /// Sparse attention: so many, which an indexer chooses.
  std::int64_t top_keys = 0;

  /// The length of the runs that attention stays within, given that of packed documents.
  std::int64_t segment(std::int64_t seq, std::int64_t documents) const;
  /// The most that any query sees.
  std::int64_t most_keys(std::int64_t seq) const;
  /// Of a query and a key that it sees, in one sequence.
  double pairs(std::int64_t seq, std::int64_t documents) const;
};

/// softmax(q k') v. A row of its input holds the rank's query heads, then its keys, then its values.
class AttentionCore final : public Module {
 public:
  void list(Parts& parts) const override { parts.add(sinks); }
  Matrix forward(Builder& b, const Matrix& qkv) const override;
  /// With each query's keys under sparse attention.
  Matrix attend(Builder& b, const Matrix& qkv, const Matrix& chosen_keys) const;
  double mixing_flops(std::int64_t seq) const override;
  std::int64_t local_key_value_heads(const Builder& b) const;

  std::int64_t heads = 0;
  std::int64_t key_value_heads = 0;
  std::int64_t head_dim = 0;  // of queries and keys
  std::int64_t value_dim = 0;
  Mask mask;
  double scale = 1;
  double dropout = 0;
  /// A learned score for each head that takes part in the softmax and has no value.
  std::optional<Parameter> sinks;
};

}  // namespace meshwright::nn
