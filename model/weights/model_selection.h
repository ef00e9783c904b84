#pragma once

#include "model/checkpoint/selection.h"
#include "model/frameworks/model_layouts.h"

namespace meshwright {

/// The keys that select_weights reads.
std::vector<std::string> selection_keys();

/// As select_tensors, but with `model` it takes that model's weights.
Selection select_weights(const Field& job, Checkpoint& checkpoint, const PlanContext* context = nullptr);

}  // namespace meshwright
