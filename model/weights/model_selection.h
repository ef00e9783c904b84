#pragma once

#include <optional>

#include "model/checkpoint/selection.h"
#include "model/frameworks/model_layouts.h"

namespace meshwright {

/// The keys that select_weights reads.
std::vector<std::string> selection_keys();

struct WeightSelection : Selection {
  /// Its tensors are the first of the selection's, in order.
  std::optional<ModelWeights> model;
};

/// As select_tensors, but with `model` it takes that model's weights, however the checkpoint has them. To that end it
/// may add slices to the checkpoint.
WeightSelection select_weights(const Field& job, Checkpoint& checkpoint, const PlanContext* context = nullptr);

}  // namespace meshwright
