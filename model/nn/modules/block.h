#pragma once

#include "model/nn/modules/norm.h"

namespace meshwright::nn {

/// A module with a norm before it, after it, both or neither.
class Branch final : public Module {
 public:
  Branch() = default;
  Branch(std::optional<Norm> norm_before, ModulePtr its_body, std::optional<Norm> norm_after = std::nullopt)
      : before(std::move(norm_before)), body(std::move(its_body)), after(std::move(norm_after)) {}

  void list(Parts& parts) const override { parts.add_all(before, body, after); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  std::optional<Norm> before;
  ModulePtr body;
  std::optional<Norm> after;
};

/// The sum of two branches' results.
class Sum final : public Module {
 public:
  Sum(Branch one, Branch other) : first(std::move(one)), second(std::move(other)) {}

  void list(Parts& parts) const override { parts.add_all(first, second); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Branch first, second;
};

/// A transformer block. Each branch that has a body adds its result to the hidden state, in turn.
class Block final : public Module {
 public:
  Block(Branch its_mixer, Branch its_feed_forward)
      : mixer(std::move(its_mixer)), feed_forward(std::move(its_feed_forward)) {}

  void list(Parts& parts) const override { parts.add_all(mixer, feed_forward, last, buffers); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  /// Attention or a recurrence; an MLP or experts; and whatever else a family adds.
  Branch mixer, feed_forward, last;
  /// The first two both take the block's input, and share the mixer's norm if the second has none. Tensor-parallel
  /// ranks then sum their results once.
  bool parallel = false;
  double dropout = 0;
  std::vector<Parameter> buffers;

 private:
  Matrix parallel_branches(Builder& b, const Matrix& x) const;
};

}  // namespace meshwright::nn
