#pragma once

#include "model/nn/modules/linear.h"

/// A network's last layer. It ends in the loss, and has no output.
namespace meshwright::nn {

/// Logits over the vocabulary and their cross-entropy, for each of the layer's inputs.
class LanguageHead final : public Module {
 public:
  LanguageHead(std::int64_t vocabulary, std::int64_t hidden, bool tied, bool bias);

  void list(Parts& parts) const override { parts.add(projection); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Linear projection;
  /// The logits pass through a tanh.
  bool soft_capped = false;

 private:
  void add_loss(Builder& b, const Matrix& x, const Matrix& ids) const;
  void add_chunked_loss(Builder& b, const Matrix& x) const;
};

/// A few scores for each token, as a classifier or a reward model has.
class ScoreHead final : public Module {
 public:
  ScoreHead(std::int64_t labels, std::int64_t hidden, bool bias)
      : projection(Linear::replicated("", labels, hidden, bias)) {}

  void list(Parts& parts) const override { parts.add(projection); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string lacks_kernels() const override { return "a classification or reward head has no real kernels"; }

  Linear projection;
};

}  // namespace meshwright::nn
