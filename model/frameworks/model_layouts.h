#pragma once

#include <vector>

#include "model/base/field.h"
#include "model/job/job.h"
#include "model/nn/network.h"
#include "model/reshard/arrangement.h"

/// Where frameworks keep a whole model's weights. Every layout is stated in terms of the Hugging Face tensors, so
/// that any two can be intersected. docs/weight-refresh.md gives the keys.
namespace meshwright {

struct Checkpoint;

/// A network's parameters, with one tensor for each expert.
struct ModelWeights {
  Field field;  // the job's `model`
  Network network;
  std::vector<Tensor> tensors;
  std::vector<DType> dtypes;  // by tensor: what a layout keeps it in unless told otherwise
  std::vector<TensorId> first_of_layer;

  /// `parameter` is one of that layer's.
  TensorId id_of(std::size_t layer, const Parameter& parameter, std::int64_t copy = 0) const;
};

/// The types are the config's, or else bfloat16.
ModelWeights read_model_weights(const Field& model);

/// Takes each tensor's type and values from a checkpoint in Hugging Face's names, which may lack the base model's
/// prefix. Fails at `field` if a tensor is missing or has another shape.
void use_stored_weights(ModelWeights& weights, const Checkpoint& checkpoint, const Field& field);

/// Whether one side of a job names a whole-model layout.
bool names_model_layout(const Field& side);

/// `side` is a map of layout, parallel, ranks and dtype. The context, if any, lets our own layout cut its pipeline
/// stages as a training job on that cluster would.
Arrangement arrange_model(const ModelWeights& weights, const Field& side, const PlanContext* context = nullptr);

}  // namespace meshwright
