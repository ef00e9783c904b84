#include "model/training/state/bindings.h"

#include <cmath>

#include "model/training/job/data_files.h"
#include "model/training/job/lora.h"

namespace meshwright::training {
namespace {

using Fill = Tensor::Fill;

/// Without a file, it starts as transformers or PEFT would start it.
Tensor parameter_tensor(const StepContext& step_context, const Layer& layer, const HeldTensor& held) {
  const TrainJob& job = step_context.job;
  const Parameter& parameter = *held.parameter;
  const bool resumed = !job.data.resume.empty();
  Tensor tensor{.name = held.expert != kNone ? layer.name + "." + parameter.name : layer.full_name(parameter),
                .shape = held.whole,
                .fill = Fill::kConstant};
  if (held.adapter != 0) {
    tensor.name = adapter_name(tensor.name, held.adapter);
    tensor.source = resumed ? job.data.resume : job.lora->adapter;
    if (held.adapter == 'A') {
      tensor.fill = Fill::kUniform;
      tensor.parameter = 1 / std::sqrt(static_cast<double>(held.whole[1]));
    }
    return tensor;
  }
  tensor.source = resumed && !job.lora ? job.data.resume : job.data.weights;
  const bool matrix = parameter.use == Parameter::Use::kMatmul || parameter.use == Parameter::Use::kLookup;
  if (matrix) tensor.fill = Fill::kNormal;
  tensor.parameter = matrix                                    ? step_context.network().initializer_range
                     : parameter.use == Parameter::Use::kScale ? 1
                                                               : 0;
  return tensor;
}

}  // namespace

TensorId TensorBinder::id_of(Tensor tensor) {
  const auto [entry, fresh] = ids_.try_emplace(tensor.name, static_cast<TensorId>(plan_->tensors.size()));
  if (fresh) plan_->tensors.push_back(std::move(tensor));
  return entry->second;
}

TensorId TensorBinder::first_of_experts(const Tensor& pattern, std::int64_t experts) {
  const auto [entry, fresh] = ids_.try_emplace(pattern.name, static_cast<TensorId>(plan_->tensors.size()));
  for (std::int64_t expert = 0; fresh && expert < experts; ++expert)
    plan_->tensors.emplace_back(pattern).name.replace(pattern.name.find('*'), 1, std::to_string(expert));
  return entry->second;
}

void TensorBinder::bind(const ModelState& state, Program& program) {
  const std::vector<Layer>& layers = step_context_->network().layers;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    if (state.code[layer] == nullptr) continue;
    for (const HeldTensor& held : state.code[layer]->tensors) {
      const std::size_t owner = held.parameter->tied ? 0 : layer;
      if (owner != layer && state.code[owner] != nullptr) continue;
      const Segment& segment = state.segments[layer][static_cast<int>(held.store)];
      bind_parameter(layers[owner], held, state.buckets[segment.bucket], segment.offset + held.offset, program);
    }
  }
  bind_step(state, program);
}

void TensorBinder::bind_parameter(const Layer& layer, const HeldTensor& held, const Bucket& bucket, std::int64_t offset,
                                  Program& program) {
  Binding part{
      .role = is_trained(bucket.store) || !step_context_->job.lora ? Binding::Role::kState : Binding::Role::kInput,
      .region = whole_region(held.whole)};
  const ProcessGroup& process_group =
      held.expert != kNone ? step_context_->process_groups.expert_tensor : step_context_->process_groups.tensor;
  if (held.sharded_dim != kNone && process_group) {
    part.region[held.sharded_dim] = {{0, held.count}};
    part.region_shifts.assign(held.whole.size(), kNone);
    part.region_shifts[held.sharded_dim] = shift_along(process_group, held.stride, program);
  }
  if (held.expert != kNone)
    part.tensor_shift = shift_along(step_context_->process_groups.expert,
                                    held.parameter->experts / step_context_->process_groups.expert.size, program);
  const auto bind_to = [&](Tensor tensor, BufferId buffer, DType dtype, bool sharded) {
    Binding& binding = program.bindings.emplace_back(part);
    binding.tensor = held.expert != kNone ? first_of_experts(tensor, held.parameter->experts) + held.expert
                                          : id_of(std::move(tensor));
    binding.dtype = dtype;
    binding.clipped = sharded && bucket.process_groups.shards;
    binding.at = {buffer, kNone, offset * size_of(dtype)};
    if (binding.clipped)
      binding.at.shift = shift_along(bucket.process_groups.shards, -bucket.shard() * size_of(dtype), program);
  };
  Tensor tensor = parameter_tensor(*step_context_, layer, held);
  const std::string state_name = "optimizer." + tensor.name;
  if (bucket.master != kNone) {
    bind_to(std::move(tensor), bucket.master, DType::kFloat32, true);
  } else {
    bind_to(std::move(tensor), bucket.weights, step_context_->job.dtype(), bucket.zero_stage == 3);
  }
  if (!is_trained(bucket.store)) return;
  const std::string& saved = step_context_->job.data.resume;
  bind_to({state_name + ".exp_avg", held.whole, saved, Fill::kConstant}, bucket.mean, DType::kFloat32, true);
  bind_to({state_name + ".exp_avg_sq", held.whole, saved, Fill::kConstant}, bucket.variance, DType::kFloat32, true);
}

void TensorBinder::bind_step(const ModelState& state, Program& program) {
  const TrainJob& job = step_context_->job;
  const auto bind_scalar = [&](Tensor tensor, Binding::Role role, Address at) {
    program.bindings.push_back({id_of(std::move(tensor)), role, DType::kFloat32, at, whole_region({1})});
  };
  bind_scalar({"loss", {1}}, Binding::Role::kStepOutput, state.totals);
  const std::pair<std::string_view, double> controls[] = {
      {"step", 0}, {"loss_scale", job.optimizer.loss_scale}, {"clean_steps", 0}};
  Address at = state.control;
  for (const auto& [name, start] : controls) {
    bind_scalar({fmt::format("optimizer.{}", name), {1}, job.data.resume, Fill::kConstant, start},
                Binding::Role::kState, at);
    at = at + size_of(DType::kFloat32);
  }
  bind_scalar({std::string(kBatchesName), {1}, "", Fill::kConstant, static_cast<double>(job.data.first_step)},
              Binding::Role::kState, state.batches());
  if (state.tokens.buffer == kNone) return;
  const std::int64_t own = job.batch.global / job.parallel.dp;
  const TensorId tokens =
      id_of({std::string(kTokensName),
             {job.data.first_step + job.data.steps.value_or(1), job.batch.global, job.batch.seq + 1},
             job.data.tokens,
             Fill::kUniform,
             static_cast<double>(step_context_->network().vocabulary)});
  program.bindings.push_back({tokens,
                              Binding::Role::kStepInput,
                              DType::kInt64,
                              state.tokens,
                              whole_region({own, job.batch.seq + 1}),
                              {shift_along(step_context_->process_groups.batch, own, program), kNone}});
}

}  // namespace meshwright::training
