#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/frameworks/model_weights.h"
#include "model/reshard/arrangement.h"

namespace meshwright {
struct PlanContext;
}

namespace meshwright::reshard {

struct Degrees {
  int dp = 1, tp = 1, pp = 1, cp = 1, ep = 1;
  int etp = 0, shard = 0;  // 0 if not given
};

/// What each layout's rules are written against. A position counts the side's ranks in the order given.
class Arranger {
 public:
  Arranger(const ModelWeights& model, const Field& keys, const std::vector<DType>& dtypes);

  /// Reads `parallel`, which may have these keys. The side may have `own_keys` beside the usual ones.
  Degrees read_degrees(const std::vector<std::string>& allowed, std::vector<std::string> own_keys = {}) const;
  /// How many copies of so many ranks the side has: what `given` says, else what its `ranks` leave room for.
  int read_copies(const Field& given, std::int64_t ranks_each) const;
  void read_side_ranks(std::int64_t count);
  const std::vector<Rank>& ranks() const { return ranks_; }
  int positions() const { return static_cast<int>(ranks_.size()); }

  void require_divisible(std::string_view degree, std::int64_t parts, std::int64_t count, std::string_view what) const;
  /// Fails at `ep` if it is above 1 for a model without experts.
  void require_experts(int ep) const;
  /// Says it once, however often it is told.
  void note(const std::string& text);

  /// A tensor-parallel rank's share of a block that is whole along the parameter's sharded dim.
  WeightBlock share(WeightBlock block, const Parameter& parameter, Fraction tp) const;
  WeightBlock share(std::size_t layer, const Parameter& parameter, Fraction tp) const;
  /// The shares of these experts, each with a block of every one of the parameters.
  std::vector<WeightBlock> expert_shares(std::size_t layer, const std::vector<const Parameter*>& parameters,
                                         Interval experts, Fraction tp) const;

  /// A local tensor of these blocks, one below another, with another beside it for their scales if they have any.
  void add(int position, const std::string& name, const std::vector<WeightBlock>& blocks);
  /// The same for experts' blocks, with a first dim that counts them unless `stacked` is 0.
  void add_experts(int position, const std::string& name, const Parameter& like, const std::vector<WeightBlock>& blocks,
                   std::int64_t stacked);
  /// A rank's share of a parameter. A vocabulary is first padded to a multiple of `vocabulary_unit`.
  void add_share(int position, const std::string& name, std::size_t layer, const Parameter& parameter, Fraction tp,
                 std::int64_t vocabulary_unit);
  /// A local tensor of this shape, which the blocks fill from its start in row-major order.
  void add_shaped(int position, const std::string& name, const std::vector<WeightBlock>& blocks, Shape shape);

  const ModelWeights& weights;
  const Field& side;
  Arrangement result;

 private:
  void add_local(int position, std::string name, const std::vector<WeightBlock>& blocks, Shape shape);
  WeightBlock scales_of(const WeightBlock& block) const;

  std::vector<Rank> ranks_;
};

/// A framework's rules, made for one side of a job.
class WeightLayout {
 public:
  /// Layers that are alike and at one site lie alike, but for the prefix that all their local tensors' names have.
  struct Site {
    std::int64_t number = 0;
    std::string prefix;
  };

  virtual ~WeightLayout() = default;
  virtual Site site_of(std::size_t layer) const = 0;
  /// Adds what every rank holds of the layer.
  virtual void add_layer(std::size_t layer) = 0;
};

/// What the names of a layer's tensors begin with in a Hugging Face checkpoint, the last dot included.
std::string prefix_of(const Layer& layer);
/// Which of the network's blocks the layer is, or is the next after it.
std::int64_t block_number(const Network& network, std::size_t layer);

std::unique_ptr<WeightLayout> hugging_face_layout(Arranger& arranger, const PlanContext* context);
std::unique_ptr<WeightLayout> fsdp2_layout(Arranger& arranger, const PlanContext* context);
std::unique_ptr<WeightLayout> megatron_layout(Arranger& arranger, const PlanContext* context);
std::unique_ptr<WeightLayout> vllm_layout(Arranger& arranger, const PlanContext* context);
std::unique_ptr<WeightLayout> sglang_layout(Arranger& arranger, const PlanContext* context);
std::unique_ptr<WeightLayout> training_layout(Arranger& arranger, const PlanContext* context);

}  // namespace meshwright::reshard
