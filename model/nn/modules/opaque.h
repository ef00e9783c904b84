#pragma once

#include <array>

#include "model/nn/module.h"
#include "model/nn/network.h"
#include "model/plan/op.h"

namespace meshwright::nn {

/// A layer that is known only by what it costs. It keeps its inputs for the backward pass, and `activations` beside
/// them.
class Opaque final : public Module {
 public:
  /// A kernel that a trace of the layer showed.
  struct TracedKernel {
    /// The size that grows with the microbatch. The operations and `bytes` do too, unless it is kNothing.
    enum class Grows : std::uint8_t { kBatch, kM, kK, kNothing };

    std::string name;
    Work::Kind kind = Work::Kind::kMemory;
    std::array<std::int64_t, 4> shape{1, 0, 0, 0};  // batch, m, n and k, as in Work
    Grows grows = Grows::kBatch;
    double flops = 0;
    double bytes = 0;
    double fixed_bytes = 0;  // of weights
    /// Norms, activations and the like, fused. A framework moves `elementwise_traffic` times their bytes.
    bool elementwise = false;

    bool operator==(const TracedKernel&) const = default;
  };

  struct Costs {
    std::int64_t parameters = 0;
    /// The microbatch that the rest is for. All of it grows in proportion with the job's.
    std::int64_t micro = 1;
    std::int64_t activation_bytes = 0;
    /// Of the forward pass, the input gradient and the weight gradient: times, or matmul operations in their place.
    std::array<double, 3> seconds{};
    std::array<double, 3> flops{};
    /// Given, these take the place of one kernel a pass.
    std::array<std::vector<TracedKernel>, 3> kernels;
    /// Beside `parameters`.
    std::int64_t frozen_parameters = 0;
    /// The type that the sizes are for. They grow in proportion with the job's.
    std::optional<DType> dtype;

    bool is_traced() const { return !kernels[0].empty(); }
    /// It has several matmuls, as a transformer's block does and an embedding or a head does not.
    bool is_traced_block() const;

    bool operator==(const Costs&) const = default;
  };

  explicit Opaque(const Costs& its_costs);

  void list(Parts& parts) const override { parts.add_all(weight, frozen); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string refuses(std::int32_t tp, std::int32_t cp) const override {
    return tp == 1 && cp == 1 ? "" : "a network given layer by layer does not say how to shard a layer";
  }
  std::string lacks_kernels() const override { return "a network given layer by layer has no real kernels"; }

  Costs costs;
  std::optional<Parameter> weight, frozen;
};

/// Its layers are kernels, to which a framework adds its overheads, and not times that hold those already.
bool is_traced(const Network& network);
/// A transformer's block, or a traced layer like one.
bool runs_as_block(const Layer& layer);

}  // namespace meshwright::nn
