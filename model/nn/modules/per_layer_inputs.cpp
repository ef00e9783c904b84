#include "model/nn/modules/per_layer_inputs.h"

#include "model/nn/operators.h"

namespace meshwright::nn {

PerLayerInputs::PerLayerInputs(std::int64_t vocabulary, std::int64_t hidden, std::int64_t blocks, std::int64_t width,
                               const NormStyle& style)
    : embedding("embed_tokens_per_layer.weight", vocabulary, blocks * width),
      projection(Linear::replicated("per_layer_model_projection", blocks * width, hidden)),
      norm("per_layer_projection_norm", width, style) {}

Matrix PerLayerInputs::forward(Builder& b, const Matrix& x) const {
  const Matrix looked_up = embedding.forward(b, x);
  return add(b, looked_up, norm.forward(b, projection.forward(b, x)));
}

Matrix PerLayerGate::forward(Builder& b, const Matrix& x) const {
  const Matrix& input = b.inputs.at(2);
  const Matrix all{input.at, x.rows, input.elements() / x.rows, input.dtype}, gates = gate.forward(b, x);
  const Matrix own = b.tape.like(gates, "own_inputs");
  b.copy_columns(all, 0, own, 0, own.width);
  // As in PyTorch, the gradient of a slice is zeros of the whole size around it.
  b.tape.on_backward([=, &b] {
    const Matrix whole = b.tape.like(all, "d_inputs");
    b.kernel("slice_backward", {b.tape.gradient(own).read(), whole.write()});
    b.contribute(all, whole);
  });
  return projection.forward(b, timed_operator(b, "per_layer_gate", {gates, own}, x.rows, own.width, true));
}

}  // namespace meshwright::nn
