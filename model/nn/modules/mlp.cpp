#include "model/nn/modules/mlp.h"

#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {

Matrix Activation::forward(Builder& b, const Matrix& x) const {
  if (gated && !b.context.behaviour.fused_activation) extra_traffic(b, 0, static_cast<double>(x.bytes()) / 2);
  if (!is_swiglu()) return timed_operator(b, "activation", {x}, x.rows, gated ? x.width / 2 : x.width, true);
  const Matrix y = b.tape.variable("gated", x.rows, x.width / 2, x.dtype);
  b.kernel(kernels::kSwiglu, {x.read(), y.write()}, {y.rows, y.width});
  b.tape.on_backward([=, &b] {
    const Matrix dx = b.tape.like(x, "d_gate_up");
    b.kernel(kernels::kSwigluBackward, {x.read(), b.tape.gradient(y).read(), dx.write()}, {y.rows, y.width});
    b.contribute(x, dx);
  });
  return y;
}

std::string Activation::lacks_kernels() const {
  return is_swiglu() ? "" : fmt::format("the activation {} has no real kernel", name);
}

Mlp::Mlp(const Config& its_config) : config(its_config) {
  const TensorSharding::Section width{config.width, "MLP width"};
  const auto add_input = [&](const std::string& name, std::size_t sections) {
    inputs.push_back(
        Linear::column(config.name + "." + name, Linear::Sections(sections, width), config.hidden, config.bias));
  };
  const bool gated = config.activation.gated, fused = config.gate_name.empty();
  if (gated && !fused) add_input(config.gate_name, 1);
  add_input(config.up_name, gated && fused ? 2 : 1);
  down = Linear::row(config.name + "." + config.down_name, config.hidden, width, config.bias);
  if (!config.transposed) return;
  for (Linear& layer : inputs) layer.transpose();
  down.transpose();
}

Matrix Mlp::forward(Builder& b, const Matrix& x) const {
  return b.checkpoint_if(BlockPart::kMlp, [&] { return forward(b, x, b.context.behaviour.selective_activation); });
}

Matrix Mlp::forward(Builder& b, const Matrix& x, bool droppable) const {
  const Matrix activated = config.activation.forward(b, project(b, x, inputs));
  if (droppable) b.forget_if_selective(activated);
  return down.forward(b, activated);
}

}  // namespace meshwright::nn
