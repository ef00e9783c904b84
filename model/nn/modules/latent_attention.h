#pragma once

#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/linear.h"
#include "model/nn/modules/norm.h"

namespace meshwright::nn {

/// DeepSeek's lightning indexer, which scores every earlier position cheaply and chooses the keys of sparse attention.
/// As in transformers, no gradient reaches it.
class Indexer final : public Module {
 public:
  Indexer(const std::string& name, std::int64_t hidden, std::int64_t query_rank, std::int64_t its_heads,
          std::int64_t its_head_dim);

  void list(Parts& parts) const override { parts.add_all(queries, keys, key_norm, head_weights); }
  /// Gives each token's one key.
  Matrix forward(Builder& b, const Matrix& x) const override;
  /// The positions of each query's best `count` keys.
  Matrix choose(Builder& b, const Matrix& x, const Matrix& query_latent, std::int64_t count) const;

  std::int64_t heads, head_dim;
  Linear queries, keys;
  Norm key_norm;
  Linear head_weights;
};

/// Multi-head latent attention (MLA): queries, keys and values come through narrow projections.
class LatentAttention final : public Module {
 public:
  struct Config {
    std::int64_t hidden = 0;
    std::int64_t heads = 0;
    std::int64_t query_rank = 0;  // 0 for a plain query projection
    std::int64_t key_value_rank = 0;
    /// A key has a part of its head's own, and a rotated part that all heads share.
    std::int64_t plain_dim = 0;
    std::int64_t rope_dim = 0;
    std::int64_t value_dim = 0;
    bool bias = false;
    double dropout = 0;
    NormStyle norm;
    /// Neighbouring channels are rotated together, not those half a width apart.
    bool interleaved_rope = true;
    /// Multiplies the softmax's usual scale, as YaRN does.
    double scale_factor = 1;
    /// Sparse attention. Without an indexer's heads, it takes an earlier layer's choice.
    std::int64_t top_keys = 0;
    std::int64_t index_heads = 0;
    std::int64_t index_head_dim = 0;
  };

  explicit LatentAttention(const Config& its_config);

  void list(Parts& parts) const override {
    parts.add_all(query_down, query_norm, query_up, key_value_down, key_value_norm, key_value_up, core, output,
                  indexer);
  }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Config config;
  std::optional<Linear> query_down;
  std::optional<Norm> query_norm;
  Linear query_up, key_value_down;
  Norm key_value_norm;
  Linear key_value_up;
  AttentionCore core;
  Linear output;
  std::optional<Indexer> indexer;
};

}  // namespace meshwright::nn
