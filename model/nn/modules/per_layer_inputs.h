#pragma once

#include "model/nn/modules/embedding.h"
#include "model/nn/modules/linear.h"
#include "model/nn/modules/norm.h"

/// Gemma's per-layer embeddings: a second table gives each block a few numbers for each token.
namespace meshwright::nn {

/// Looks them up for all blocks, and adds a projection of the token's embedding.
class PerLayerInputs final : public Module {
 public:
  PerLayerInputs(std::int64_t vocabulary, std::int64_t hidden, std::int64_t blocks, std::int64_t width,
                 const NormStyle& style);

  void list(Parts& parts) const override { parts.add_all(embedding, projection, norm); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Embedding embedding;
  Linear projection;
  Norm norm;
};

/// Gates a block's own share of them by the hidden state. The layer reads them after the rotary table.
class PerLayerGate final : public Module {
 public:
  PerLayerGate(std::int64_t hidden, std::int64_t width)
      : gate(Linear::replicated("per_layer_input_gate", width, hidden)),
        projection(Linear::replicated("per_layer_projection", hidden, width)) {}

  void list(Parts& parts) const override { parts.add_all(gate, projection); }
  Matrix forward(Builder& b, const Matrix& x) const override;

  Linear gate, projection;
};

}  // namespace meshwright::nn
