#pragma once

#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/linear.h"
#include "model/nn/modules/norm.h"

namespace meshwright::nn {

/// Multi-head and grouped-query attention (GQA).
class Attention final : public Module {
 public:
  enum class HeadNorm : std::uint8_t {
    kNone,
    kEachHead,        // one weight for all heads
    kEachHeadApart,   // a weight for each
    kAcrossAllHeads,  // all of them as one vector
  };
  /// Where keys and values come from.
  enum class Keys : std::uint8_t { kOwn, kAlsoValues, kOfAnEarlierLayer };

  struct Config {
    std::int64_t hidden = 0;
    std::int64_t heads = 0;
    std::int64_t key_value_heads = 0;
    std::int64_t head_dim = 0;
    Mask mask;
    bool rotary = true;
    bool bias = false;
    bool output_bias = false;
    double dropout = 0;
    /// Of queries and keys. Values may have one too, without a weight.
    HeadNorm head_norm = HeadNorm::kNone;
    NormStyle norm;
    bool value_norm = false;
    bool sinks = false;
    /// The query projection also gives a sigmoid gate for the result.
    bool gated = false;
    Keys keys = Keys::kOwn;

    std::string name = "self_attn";
    std::string output_name = "o_proj";
    std::string norm_suffix = "_norm";
    /// Of the one projection that gives queries, keys and values, if they are stored so.
    std::string fused_name;
    bool interleaved = false;
    bool transposed = false;
  };

  explicit Attention(const Config& its_config);

  void list(Parts& parts) const override { parts.add_all(inputs, query_norm, key_norm, value_norm, core, output); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Config config;
  /// Queries, keys and values, or the one fused projection.
  std::vector<Linear> inputs;
  std::optional<Norm> query_norm, key_norm, value_norm;
  AttentionCore core;
  Linear output;

 private:
  std::pair<Matrix, Matrix> shape_heads(Builder& b, const Matrix& projected) const;
};

}  // namespace meshwright::nn
