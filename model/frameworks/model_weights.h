#pragma once

#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/nn/network.h"
#include "model/plan/plan.h"

namespace meshwright {

/// One of several equal parts.
struct Fraction {
  std::int64_t index = 0;
  std::int64_t parts = 1;
};

/// A region of one of a model's tensors.
struct WeightBlock {
  TensorId tensor = 0;
  Region region;
};

/// A network's parameters and buffers as a Hugging Face checkpoint has them, layer by layer.
struct ModelWeights {
  Field field;  // the job's `model`
  Network network;
  std::vector<Tensor> tensors;
  /// By tensor: the type that a layout keeps it in unless told otherwise, and its parameter, which scales lack.
  std::vector<DType> dtypes;
  std::vector<const Parameter*> parameters;
  /// By tensor, that of its scales, or kNone.
  std::vector<TensorId> scales;
  std::vector<TensorId> first_of_layer;  // and one more

  /// `parameter` belongs to one of that layer's modules. If it is tied, the tensor is the first layer's.
  TensorId id_of(std::size_t layer, const Parameter& parameter, std::int64_t copy = 0) const;
  /// Of a parameter that all experts have: that of one of them.
  WeightBlock expert(std::size_t layer, const Parameter& parameter, std::int64_t index) const;
  /// The tensors' types where a `dtype`, if there is one, is given for them all. FP8 is for linear layers alone.
  std::vector<DType> dtypes_under(const Field& dtype) const;
  /// Gives each of these tensors a tensor of block scales, at the end of its layer. Tensors get new numbers.
  void add_scales(const std::vector<bool>& scaled);
};

/// The types are the config's, or else bfloat16.
ModelWeights read_model_weights(const Field& model);

/// A tensor that a framework saves, made of a model's.
struct PackedTensor {
  /// The first is the one that we write.
  std::vector<std::string> names;
  Shape shape;
  /// Boxes, which fill it in row-major order.
  std::vector<WeightBlock> blocks;
  /// It may be stored with more rows, which are padding.
  bool padded = false;
};

}  // namespace meshwright
