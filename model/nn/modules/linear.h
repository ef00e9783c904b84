#pragma once

#include "model/nn/module.h"

namespace meshwright::nn {

class Linear final : public Module {
 public:
  enum class Parallel : std::uint8_t {
    kReplicated,
    kColumn,  // takes a hidden state between layers, and gives this rank's columns for all tokens
    kRow,     // the reverse
  };
  using Sections = std::vector<TensorSharding::Section>;

  static Linear replicated(const std::string& name, std::int64_t out, std::int64_t in, bool bias = false);
  static Linear column(const std::string& name, const Sections& out, std::int64_t in, bool bias = false);
  static Linear row(const std::string& name, std::int64_t out, const TensorSharding::Section& in, bool bias = false);

  /// Stores the weight as [in, out], as GPT-2's Conv1D does.
  void transpose();
  /// See TensorSharding::interleaved.
  void interleave();

  void list(Parts& parts) const override { parts.add_all(weight, bias); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Parallel parallel = Parallel::kReplicated;
  Parameter weight;
  std::optional<Parameter> bias;
};

/// One product of several linear layers that are parallel in one way, side by side, with their biases and adapters.
Matrix project(Builder& b, const Matrix& x, const std::vector<Linear>& layers);

}  // namespace meshwright::nn
