#pragma once

#include <map>
#include <memory>

#include "model/training/state/behaviour.h"

namespace meshwright::training {

using LayerPass = std::pair<const LayerCode*, Pass>;

/// What the passes of one rank's stages share.
struct RankWork : RankState {
  std::unique_ptr<StepHooks> hooks;
  Address local_table;
  std::map<LayerPass, RoutineId> layer_routines;
  /// In a rehearsal, layers' routines are listed here and not copied into the program.
  std::vector<LayerPass>* rehearsed = nullptr;

  RoutineId routine_of(const LayerCode& code, Pass pass);
};

/// The host's time to issue one pass of a layer.
double issue_seconds(const StepContext& step_context, const Layer& layer, Recompute::Kind recompute,
                     const LayerCode& code, Pass pass);

/// Returns the op after which the pass's results may be sent.
OpIndex emit_pass(RankWork& work, const StagePass& pass, OpList& list);

}  // namespace meshwright::training
