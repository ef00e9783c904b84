#pragma once

#include <vector>

#include "model/frameworks/model_weights.h"
#include "model/job/job.h"
#include "model/reshard/arrangement.h"

/// Where frameworks keep a whole model's weights. Every layout is stated in terms of the Hugging Face tensors, so
/// that any two can be intersected. docs/weight-refresh.md gives the keys.
namespace meshwright {

std::vector<std::string> model_layout_names();

/// Whether one side of a job names a whole-model layout.
bool names_model_layout(const Field& side);

/// One side of a job: a map of layout, parallel, ranks and the layout's own keys, and the type of each tensor there.
struct ModelSide {
  Field keys;
  std::vector<DType> dtypes;
};

/// With `in_series`, layers that lie alike on all sides are stated once. The context, if any, lets our own layout cut
/// its pipeline stages as a training job on that cluster would.
std::vector<Arrangement> arrange_model(const ModelWeights& weights, const std::vector<ModelSide>& sides, bool in_series,
                                       const PlanContext* context = nullptr);

}  // namespace meshwright
