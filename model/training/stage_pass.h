#pragma once

#include <map>
#include <memory>

#include "model/training/state/behaviour.h"

namespace meshwright::training {

/// What the passes of one rank's stages share.
struct RankWork : RankState {
  std::unique_ptr<StepHooks> hooks;
  Address local_table;
  std::map<std::pair<const LayerCode*, Pass>, RoutineId> layer_routines;

  RoutineId routine_of(const LayerCode& code, Pass pass);
};

/// Returns the op after which the pass's results may be sent.
OpIndex emit_pass(RankWork& work, const StagePass& pass, OpList& list);

}  // namespace meshwright::training
