#pragma once

#include "model/nn/modules/linear.h"

namespace meshwright::nn {

class Activation final : public Module {
 public:
  explicit Activation(std::string its_name = "silu", bool is_gated = true)
      : name(std::move(its_name)), gated(is_gated) {}

  /// A gated one takes the gate's columns, then the others.
  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string lacks_kernels() const override;
  bool is_swiglu() const { return gated && (name == "silu" || name == "swish"); }

  /// As transformers calls it.
  std::string name;
  bool gated;
};

/// down(act(gate(x)) * up(x)), or down(act(up(x))).
class Mlp final : public Module {
 public:
  struct Config {
    std::int64_t hidden = 0;
    std::int64_t width = 0;
    Activation activation{};
    bool bias = false;

    std::string name = "mlp";
    /// Empty if the up projection holds the gate too.
    std::string gate_name = "gate_proj";
    std::string up_name = "up_proj";
    std::string down_name = "down_proj";
    bool transposed = false;
  };

  explicit Mlp(const Config& its_config);

  void list(Parts& parts) const override { parts.add_all(inputs, config.activation, down); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  /// With `droppable`, selective recomputation does not keep the activation's result.
  Matrix forward(Builder& b, const Matrix& x, bool droppable) const;

  Config config;
  /// The gate and the up projection, or one of both, or the up projection alone.
  std::vector<Linear> inputs;
  Linear down;
};

}  // namespace meshwright::nn
