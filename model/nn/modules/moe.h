#pragma once

#include "model/nn/modules/mlp.h"

namespace meshwright::nn {

/// How a token's scores become its experts and their weights.
struct Routing {
  std::int64_t experts = 0;
  std::int64_t per_token = 0;
  bool sigmoid = false;  // else softmax
  /// The chosen experts' weights sum to one, before `scale`.
  bool normalize = false;
  double scale = 1;
  /// A token chooses among the experts of its best few groups.
  std::int64_t groups = 1;
  std::int64_t groups_per_token = 1;
  /// A group's score is the sum of its best so many.
  std::int64_t group_top = 2;
  /// Of the auxiliary load-balancing loss, as the config has it; 0 if it has none.
  double auxiliary_coefficient = 0;
};

/// A mixture of experts (MoE): a router, the experts that it chooses among, and perhaps a shared expert.
class Moe final : public Module {
 public:
  /// How a checkpoint has the experts' matrices: a tensor for each expert, or one for all with the gate and the up
  /// projection fused, as [experts, out, in] or [experts, in, out].
  enum class Storage : std::uint8_t { kApart, kStacked, kStackedTransposed };

  struct Config {
    /// One expert. Its name is that of all of them; if they are stacked, its up and down names are the tensors'.
    Mlp::Config expert;
    Storage storage = Storage::kApart;
    /// Rows of the gate and the up projection take turns.
    bool interleaved = false;
    Routing routing;
    std::string router_name = "mlp.gate";
    bool router_bias = false;
    /// Added to the scores for choosing alone, and moved by load balancing, not by a gradient.
    std::optional<Parameter> correction_bias;
    /// Learned scales of the router's input and result.
    std::vector<Parameter> router_scales;
    std::optional<Mlp::Config> shared;
    /// The sigmoid gate of the shared expert's result.
    std::optional<Linear> shared_gate;
    /// Projections to and from a narrower width, in which tokens travel and experts work.
    std::optional<Linear> to_latent, from_latent;
    std::int64_t hidden = 0;
  };

  explicit Moe(const Config& its_config);

  void list(Parts& parts) const override {
    parts.add_all(router, config.correction_bias, config.router_scales, inputs, input_bias, config.expert.activation,
                  down, down_bias, shared, config.shared_gate, config.to_latent, config.from_latent);
  }
  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string lacks_kernels() const override;

  Config config;
  Linear router;
  /// The experts' gate and up projection, or one of both, or the up projection alone.
  std::vector<Parameter> inputs;
  Parameter down;
  std::optional<Parameter> input_bias, down_bias;
  std::optional<Mlp> shared;

 private:
  Matrix route(Builder& b, const Matrix& x) const;
};

}  // namespace meshwright::nn
