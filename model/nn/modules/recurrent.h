#pragma once

#include "model/nn/modules/linear.h"

/// Mixers that carry a state along the sequence, so that their cost grows with its length and not with the square. Both
/// work in chunks: matmuls within a chunk, and a state for each head handed from one chunk to the next.
namespace meshwright::nn {

/// Mamba-2's selective state-space mixer.
class Mamba2 final : public Module {
 public:
  struct Config {
    std::int64_t hidden = 0;
    std::int64_t heads = 0;
    std::int64_t head_dim = 0;
    std::int64_t state_dim = 0;
    /// The heads of a group share their input and output matrices.
    std::int64_t groups = 1;
    std::int64_t convolution_taps = 4;
    std::int64_t chunk = 128;
    bool bias = false;
    bool convolution_bias = true;
  };

  explicit Mamba2(const Config& its_config);

  void list(Parts& parts) const override { parts.add_all(by_head, convolution, input, norm_weight, output); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  double mixing_flops(std::int64_t seq) const override;
  std::string refuses(std::int32_t tp, std::int32_t cp) const override;

  Config config;
  std::vector<Parameter> by_head, convolution;
  Linear input;
  Parameter norm_weight;
  Linear output;
};

/// Linear attention by the gated delta rule, as in Qwen3-Next.
class GatedDeltaNet final : public Module {
 public:
  struct Config {
    std::int64_t hidden = 0;
    std::int64_t key_heads = 0;
    std::int64_t value_heads = 0;
    std::int64_t key_dim = 0;
    std::int64_t value_dim = 0;
    std::int64_t convolution_taps = 4;
    /// It stores two input projections, with the heads' parts in turn; else four.
    bool fused_inputs = true;
  };
  static constexpr std::int64_t kChunk = 64;

  explicit GatedDeltaNet(const Config& its_config);

  void list(Parts& parts) const override { parts.add_all(by_head, convolution, inputs, norm_weight, output); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  double mixing_flops(std::int64_t seq) const override;
  std::string refuses(std::int32_t tp, std::int32_t cp) const override;

  Config config;
  std::vector<Parameter> by_head, convolution;
  std::vector<Linear> inputs;
  Parameter norm_weight;
  Linear output;
};

}  // namespace meshwright::nn
