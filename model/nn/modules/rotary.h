#pragma once

#include "model/nn/module.h"

namespace meshwright::nn {

/// Rotary position embedding, under the names of a config's rope_parameters.
struct Rope {
  /// The channels of a head that are rotated.
  std::int64_t width = 0;
  double theta = 10000;
  /// default, linear, llama3, yarn, ...
  std::string scaling = "default";
  double factor = 1;
  std::int64_t positions = 0;
  std::int64_t original_positions = 0;
  double low_frequency_factor = 1;   // llama3
  double high_frequency_factor = 4;  // llama3
  /// The rest are YaRN's.
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;
  double mscale = 0;
  double mscale_all_dim = 0;
  std::optional<double> attention_factor;
};

/// Gives a cosine and a sine for each position and pair of rotated channels.
class Rotary final : public Module {
 public:
  explicit Rotary(Rope its_rope) : rope(std::move(its_rope)) {}

  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string lacks_kernels() const override;
  /// The reals of the rotary_table kernel: the amplitude, then a frequency for each pair of channels. Nothing if the
  /// scaling is not one that we compute.
  std::optional<std::vector<double>> constants(std::int64_t seq) const;

  Rope rope;
};

}  // namespace meshwright::nn
