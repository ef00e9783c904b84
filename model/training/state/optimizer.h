#pragma once

#include "model/training/op_list.h"
#include "model/training/state/buckets.h"

namespace meshwright::training {

/// Makes the weights that the layers read from the masters that were loaded.
void emit_weight_setup(const StepContext& step_context, const ModelState& state, OpList& list);
void emit_gradient_reset(const ModelState& state, OpList& list);
/// Follows the reduction of the gradients: sums the loss and the norm over all ranks, then clips, unscales and updates.
/// `tied` is the two pipeline ranks that hold the embedding.
void emit_update(const StepContext& step_context, const ModelState& state, const ProcessGroup& tied, OpList& list);
/// Where the gather of updated weights waits for the next step, the last step's is still to do.
void emit_weight_finish(const StepContext& step_context, const ModelState& state, OpList& list);

}  // namespace meshwright::training
