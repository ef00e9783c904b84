#pragma once

#include "model/training/state/buckets.h"

/// Muon keeps one moment for the blocks' matrices, and orthogonalises each one's update.
namespace meshwright::training {

bool uses_muon(const StepContext& step_context, std::int32_t layer, Store store);
/// The operations of one rank. As in Megatron's layer-wise optimiser, the ranks that shard the bucket each take whole
/// matrices, and a tensor-parallel rank works on its own part of each.
double orthogonalising_flops(const StepContext& step_context, const ModelState& state, const Bucket& bucket);

}  // namespace meshwright::training
