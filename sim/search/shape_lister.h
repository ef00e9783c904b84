#pragma once

#include <deque>
#include <map>

#include "sim/search/candidate.h"
#include "sim/search/choices.h"

namespace meshwright::search {

/// Meshes that differ only in dp and pp mostly give their layers the same context, and then share the layers' code.
class LayerLibraries {
 public:
  training::LayerLibrary& of(const nn::Context& context);

 private:
  std::deque<training::LayerLibrary> libraries_;
};

/// Lists a mesh's layouts that have the same layer code: those of one microbatch size, with or without sequence
/// parallelism, and with or without sharded gradients.
class ShapeLister {
 public:
  struct Mesh {
    const Choices& choices;
    const CostModel& cost;
    const LowerBounds& lower_bounds;
    LayerLibraries& libraries;
    std::string& obstacle;  // the last reason for which a layout was left out
  };

  /// There is a context for each sharding. Both lists must outlive this.
  ShapeLister(Mesh mesh, Candidate shape, const std::vector<Sharding>& shardings,
              const std::vector<training::StepContext>& contexts);

  /// Holds for every pipeline and recomputation: some rank has at least the mean of the layers' work and state.
  Bound mean_rank();
  void list(const PipelineChoice& pipeline, std::vector<Candidate>& found);

 private:
  using Kind = Recompute::Kind;
  using Cut = std::vector<std::int32_t>;

  const std::vector<Layer>& layers() const { return step_context_.network().layers; }
  std::int32_t most_blocks(const Cut& starts) const;
  std::vector<Recompute> recomputations(const PipelineChoice& pipeline) const;
  std::vector<const Value*> splits(const PipelineChoice& pipeline) const;
  const training::UncutStages& uncut(Kind kind);
  /// Empty if the layers cannot be cut so.
  const Cut& cut(Kind kind, const Value* split, const PipelineChoice& pipeline);
  const std::vector<const LayerBound*>& bounds_by_layer(Kind kind, bool split_backward);
  void add_shardings(const Cut& starts, std::vector<Candidate>& found);

  Mesh mesh_;
  const Choices& choices_;
  Candidate shape_;
  const std::vector<Sharding>& shardings_;
  training::StepContext step_context_;
  BlockParts modules_ = step_context_.job.recompute.modules;
  training::LayerLibrary& library_;
  LayerBounds layers_;
  /// These two are by Recompute::Kind.
  std::array<std::optional<training::UncutStages>, Recompute::kKinds> uncut_;
  std::array<std::array<std::vector<const LayerBound*>, 2>, Recompute::kKinds> lower_bounds_;
  std::map<std::tuple<Kind, const Value*, std::int32_t>, Cut> cuts_;
};

}  // namespace meshwright::search
