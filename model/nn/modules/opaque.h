#pragma once

#include <array>

#include "model/nn/module.h"

namespace meshwright::nn {

/// A layer that is known only by what it costs. It keeps its inputs for the backward pass, and `activations` beside
/// them.
class Opaque final : public Module {
 public:
  struct Costs {
    std::int64_t parameters = 0;
    /// The microbatch that the rest is for. All of it grows in proportion with the job's.
    std::int64_t micro = 1;
    std::int64_t activation_bytes = 0;
    /// Of the forward pass, the input gradient and the weight gradient: times, or matmul operations in their place.
    std::array<double, 3> seconds{};
    std::array<double, 3> flops{};

    bool operator==(const Costs&) const = default;
  };

  explicit Opaque(const Costs& its_costs);

  void list(Parts& parts) const override { parts.add(weight); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string refuses(std::int32_t tp, std::int32_t cp) const override {
    return tp == 1 && cp == 1 ? "" : "a network given layer by layer does not say how to shard a layer";
  }
  std::string lacks_kernels() const override { return "a network given layer by layer has no real kernels"; }

  Costs costs;
  std::optional<Parameter> weight;
};

}  // namespace meshwright::nn
