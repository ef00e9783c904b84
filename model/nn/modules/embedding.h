#pragma once

#include "model/nn/module.h"

namespace meshwright::nn {

/// Looks tokens up in a table that is sharded by rows.
class Embedding final : public Module {
 public:
  Embedding(std::string name, std::int64_t vocabulary, std::int64_t width);

  void list(Parts& parts) const override { parts.add(table); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Parameter table;
  /// As in transformers, looking this token up does not train it. A negative one counts from the end.
  std::optional<std::int64_t> padding;
  /// A tied head shares this layer's memory, so its bias needs room here.
  std::optional<Parameter> head_bias;
};

/// Adds a learned vector for each position.
class Positions final : public Module {
 public:
  Positions(std::int64_t positions, std::int64_t width)
      : table{.name = "weight", .use = Parameter::Use::kLookup, .shape = {positions, width}} {}

  void list(Parts& parts) const override { parts.add(table); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Parameter table;
};

}  // namespace meshwright::nn
