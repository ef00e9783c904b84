#pragma once

#include "model/training/stage_pass.h"

namespace meshwright::training {

/// A pipeline rank's place among the others.
struct PipelinePlace {
  std::int32_t rank = 0;
  PipelineEmitter& emitter;
  const RankOrder& order;
  /// The two pipeline ranks that hold a tied embedding.
  ProcessGroup tied;
};

/// Each stage's first forward pass in a rank's row, and its first and last that give weight gradients.
class StepEdges {
 public:
  explicit StepEdges(const std::vector<Action>& row);
  /// Without its addresses.
  StagePass pass_of(const Action& action) const;

 private:
  struct Microbatches {
    std::int32_t first_forward = kNone, first_gradient = kNone, last_gradient = kNone;
  };
  std::vector<Microbatches> by_stage_;
};

/// What a rank sends of a layer's output to a later stage: all of it, or a slice that the receivers gather.
std::int64_t sent_bytes(const StepContext& step_context, const Variant::Input& output);
/// What follows the last pass.
void end_step(RankWork& work, const ProcessGroup& tied, OpList& list);

/// Writes the three sections of the program whose state and activations `work` holds.
void emit_rank_program(RankWork& work, const PipelinePlace& place);

}  // namespace meshwright::training
