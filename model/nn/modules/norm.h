#pragma once

#include "model/nn/module.h"

namespace meshwright::nn {

/// What all of a family's norms have in common.
struct NormStyle {
  double epsilon = 1e-6;
  /// LayerNorm; else RMSNorm.
  bool centred = false;
  bool bias = false;
  bool weight = true;
};

/// Normalises each run of `width` channels.
class Norm final : public Module {
 public:
  /// Of a hidden state between layers.
  Norm(const std::string& name, std::int64_t its_width, const NormStyle& its_style);
  /// Of each of the rank's heads, with one weight for all of them.
  static Norm of_each_head(const std::string& name, std::int64_t head_dim, const NormStyle& style);
  /// With a weight for each channel of all `heads`, sharded as they are. Where `width` is all of those channels, the
  /// ranks add up their sums of squares.
  static Norm sharded(const std::string& name, const TensorSharding::Section& heads, std::int64_t width,
                      const NormStyle& style);

  void list(Parts& parts) const override { parts.add_all(weight, bias); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  bool is_sharded() const { return weight && weight->sharding; }

  std::int64_t width;
  NormStyle style;
  bool on_heads = false;
  std::optional<Parameter> weight, bias;
};

}  // namespace meshwright::nn
