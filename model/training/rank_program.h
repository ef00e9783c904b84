#pragma once

#include "model/training/stage_pass.h"

namespace meshwright::training {

/// A pipeline rank's place among the others.
struct PipelinePlace {
  std::int32_t rank = 0;
  PipelineEmitter& emitter;
  const RankOrder& order;
  /// The two pipeline ranks that hold a tied embedding.
  Team tied;
};

/// Writes the three sections of the program whose state and activations `work` holds.
void emit_rank_program(RankWork& work, const PipelinePlace& place);

}  // namespace meshwright::training
