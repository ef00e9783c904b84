#pragma once

#include <set>
#include <vector>

#include "model/nn/library.h"
#include "model/pipeline/lowering.h"
#include "model/pipeline/split.h"
#include "model/training/step_context.h"

namespace meshwright::training {

using nn::HeldTensor, nn::LayerCode, nn::LayerLibrary, nn::Pass, nn::Port, nn::Store, nn::Variant;
using nn::kArenas, nn::kPasses, nn::kStores;

/// A layer's output on its way to a later stage that reads it.
struct Link {
  std::int32_t layer = 0;
  std::int32_t stage = 0;
};

/// The model cut into stages: who reads what, where each layer runs, and when.
struct Stages {
  /// For each layer, the layers whose outputs it takes. The hidden state comes first.
  std::vector<std::vector<std::int32_t>> inputs;
  /// For each layer, its output. `gradient` says that one comes back.
  std::vector<Variant::Input> outputs;
  /// For each layer, its weights that have LoRA adapters.
  std::vector<std::vector<std::string>> adapted;
  /// The layers of `global_spec`, and others whose output a stage reads from afar.
  std::vector<std::int32_t> globals;
  /// A rotary table that is not global, which each rank makes for itself at set-up; else kNone.
  std::int32_t local_table = kNone;

  Schedule schedule;
  bool split_backward = false;
  ActionTimes times;
  /// The first layer of each stage, then the number of layers.
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> stage_of;
  std::vector<Recompute::Kind> recompute;
  /// Blocks whose activations all wait on the host.
  std::set<std::int32_t> offloaded;
  /// Link i is edge i.
  std::vector<Link> links;
  std::vector<StageEdge> edges;

  std::int32_t rank_of_layer(std::int32_t layer) const { return schedule.rank_of_stage[stage_of[layer]]; }
  Variant variant_of(std::int32_t layer, bool short_rank = false) const;
};

/// What is known before there is a schedule or a cut: who reads what, and what each layer costs.
struct UncutStages {
  Stages stages;
  std::vector<SplitLayer> layers;
};
UncutStages trace_layers(const StepContext& step_context, LayerLibrary& library, const CostModel& cost);
/// Stages::starts for a `split_spec`, which may be absent.
std::vector<std::int32_t> cut_layers(const StepContext& step_context, std::vector<SplitLayer> layers, const Field& spec,
                                     std::int32_t count);

Stages make_stages(const StepContext& step_context, LayerLibrary& library, const CostModel& cost, CancelToken cancel);

}  // namespace meshwright::training
