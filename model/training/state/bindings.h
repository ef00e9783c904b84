#pragma once

#include <string>
#include <unordered_map>

#include "model/training/state/buckets.h"

namespace meshwright::training {

/// Names what the programs hold, as checkpoints do: weights as in Hugging Face, adapters as in PEFT, and the
/// optimiser's state under "optimizer.". No name depends on the layout.
class TensorBinder {
 public:
  TensorBinder(const StepContext& step_context, Plan& plan) : step_context_(&step_context), plan_(&plan) {}

  void bind(const ModelState& state, Program& program);

 private:
  TensorId id_of(Tensor tensor);
  /// The experts' tensors lie one after another. Their number is a `*` in the pattern's name.
  TensorId first_of_experts(const Tensor& pattern, std::int64_t experts);
  void bind_parameter(const Layer& layer, const HeldTensor& held, const Bucket& bucket, std::int64_t offset,
                      Program& program);
  void bind_step(const ModelState& state, Program& program);

  const StepContext* step_context_;
  Plan* plan_;
  std::unordered_map<std::string, TensorId> ids_;
};

}  // namespace meshwright::training
