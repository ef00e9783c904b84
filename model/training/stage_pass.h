#pragma once

#include <functional>
#include <map>
#include <vector>

#include "model/training/activations.h"
#include "model/training/op_list.h"

namespace meshwright::training {

/// What the passes of one rank's stages share.
struct RankWork {
  const Setting& setting;
  const Stages& stages;
  Program& program;
  ModelState state;
  Activations activations;
  Address local_table;
  std::map<std::pair<const LayerCode*, Pass>, RoutineId> layer_routines;
  /// By bucket: its gather, from when that is issued until a layer has waited for it, and the layers whose last
  /// gradient is still to come.
  std::vector<OpIndex> gathers;
  std::vector<std::int32_t> unfinished;
  OpIndex last_reduction = kNone;

  RoutineId routine_of(const LayerCode& code, Pass pass);
  /// Issues the outstanding gathers of updated weights, as far as those that the first layer after this one to need
  /// any needs. Communication starts in issue order, so gathers issued sooner would hold up the layers' own.
  void gather_past(std::int32_t layer, OpList& list);
};

/// One microbatch through one stage's layers, in one direction.
struct StagePass {
  std::int32_t stage = 0;
  Phase phase = Phase::kForward;
  std::function<Address(std::int32_t slot)> address_of;
  /// It is the stage's first forward pass, and waits for each bucket's gather as it gets there.
  bool awaits_gathers = false;
  /// It is the stage's last weight gradient, and starts each bucket's reduction as soon as that is complete.
  bool reduces = false;
};

/// Returns the op after which the pass's results may be sent.
OpIndex emit_pass(RankWork& work, const StagePass& pass, OpList& list);

}  // namespace meshwright::training
