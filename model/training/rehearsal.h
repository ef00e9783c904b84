#pragma once

#include "model/training/stage_pass.h"

namespace meshwright::training {

/// A pipeline rank's step as the planner emits it, less its transfers and every pass that repeats an earlier one. Its
/// ops are some of the real step's, in their order and with their waits, so whatever bounds it bounds that step too.
struct Rehearsal {
  struct Span {
    /// The first action that has these ops, as an index into the rank's row.
    std::int32_t action = 0;
    /// Else it is a call, which starts and ends as one op.
    bool written_out = false;
    /// The mark that it starts with, the op after which its results may be sent, and the op after its last.
    OpIndex start = 0, done = 0, end = 0;
    std::vector<std::int32_t> slots;
  };

  Program program;
  std::vector<Slot> slots;
  /// What a call's routine stands for. The program has no routines.
  std::vector<LayerPass> routines;
  std::vector<Span> spans;
  /// For each action of the row.
  std::vector<std::int32_t> span_of;
};

Rehearsal rehearse(const StepContext& step_context, const Stages& stages, LayerLibrary& library, std::int32_t rank);

}  // namespace meshwright::training
