#include "model/training/step_context.h"

#include "model/nn/degrees.h"
#include "model/nn/modules/moe.h"
#include "model/training/job/rates.h"
#include "model/training/state/behaviour.h"

namespace meshwright::training {
namespace {

std::string missing_kernels(const TrainJob& job) {
  if (std::string reason = job.network->lacks_kernels(); !reason.empty()) return reason;
  if (job.lora && job.lora->four_bit_base) return "four-bit weights have no real kernels";
  if (job.optimizer.kind == Optimizer::Kind::kMuon) return "Muon has no real kernels";
  if (job.optimizer.moments != DType::kFloat32) return "16-bit moments have no real kernels";
  const std::int64_t etp = job.parallel.expert_tp();
  for (const auto& body : job.network->bodies) {
    const nn::Moe* moe = etp != job.parallel.tp ? body->find<nn::Moe>() : nullptr;
    if (moe != nullptr && moe->config.expert.width % etp != 0)
      return fmt::format("etp {} is neither tp nor a divisor of the experts' width of {}", etp,
                         moe->config.expert.width);
  }
  if (job.quantized()) return fmt::format("{} has no real kernels", name_of(job.precision));
  return "";
}

/// Only a job that does not ask for real arithmetic keeps these.
std::string unreal_behaviour(const TrainJob& job) {
  const std::string_view remedy = "give the job a data key, or plan it with run";
  if (!behaviour_named(job.framework.behaviour).is_runnable(job))
    return fmt::format("the plan keeps its state as {} does; {}", job.framework.name, remedy);
  if (job.framework.float32_loss) return fmt::format("the plan has PyTorch's own loss; {}", remedy);
  if (job.network->experts() > 0 && !job.wants_arithmetic)
    return fmt::format("the plan has room only for the tokens that its experts are expected to get; {}", remedy);
  if (!job.flash_attention) return fmt::format("the plan has unfused attention; {}", remedy);
  if (!job.framework.fp32_gradients && job.precision != Precision::kFp32)
    return fmt::format("the plan keeps 16-bit gradients, as {} does; {}", job.framework.name, remedy);
  if (job.framework.vocabulary_multiple > 0 && job.network->vocabulary % job.parallel.tp != 0)
    return fmt::format("the plan pads the vocabulary, as {} does; {}", job.framework.name, remedy);
  return "";
}

void settle_behaviour(StepContext& step_context) {
  Framework& framework = step_context.job.framework;
  if (step_context.is_real() && step_context.job.wants_arithmetic &&
      !behaviour_named(framework.behaviour).is_runnable(step_context.job))
    framework.behaviour = Framework().behaviour;
  step_context.behaviour = &behaviour_named(framework.behaviour);
  step_context.behaviour->adapt(step_context.job);
  if (step_context.network().experts() > 0)
    framework.elementwise_traffic *= 1 + framework.rates->traffic_aging * years_old(framework.release);
  if (step_context.job.compile) {
    framework.fused_activation = framework.fused_norm = true;
    framework.elementwise_traffic = std::min(framework.elementwise_traffic, framework.rates->compiled_traffic);
  }
  if (!framework.overlap_tensor) framework.tensor_pipelining = 0;
  framework.overlap_tensor |= framework.async_input_gradient;
}

StepContext without_groups(const TrainJob& job, const Cluster& cluster) {
  StepContext step_context{.job = job, .timed_only = missing_kernels(job)};
  settle_behaviour(step_context);
  step_context.overheads = overheads_of(job, cluster);
  if (step_context.is_real() && job.wants_arithmetic) {
    step_context.job.flash_attention = true;
    step_context.job.framework.fp32_gradients = true;
    step_context.job.framework.vocabulary_multiple = 0;
    step_context.job.framework.dropout = step_context.job.framework.float32_loss = false;
  }
  if (step_context.is_real()) step_context.timed_only = unreal_behaviour(step_context.job);
  return step_context;
}

}  // namespace

bool StepContext::has_short_rank() const {
  return nn::shards_unevenly(network(), process_groups.tensor.size, job.framework.vocabulary_multiple);
}

nn::Context StepContext::layer_context() const {
  nn::Context context{
      .sequences = job.batch.global,
      .micro = job.batch.micro,
      .seq = job.batch.seq,
      .documents = job.batch.documents,
      .tp = process_groups.tensor,
      .cp = process_groups.context,
      .ep = process_groups.expert,
      .etp = process_groups.expert_tensor,
      .ep_near = process_groups.expert_near,
      .ep_far = process_groups.expert_far,
      .ep_far_crosses_network =
          std::int64_t{process_groups.expert.size} * process_groups.expert_tensor.size > overheads.domain_ranks,
      .head_sharers = process_groups.head_sharers,
      .sequence_parallel = sequence_parallel(),
      .transient_gradients = job.parallel.zero >= 2,
      .sharded_gradients = job.parallel.zero >= 2 && process_groups.dense.shards,
      .precision = job.precision,
      .dtype = job.dtype(),
      .gradient_dtype = gradient_dtype(),
      .fused_attention = job.flash_attention,
      .fp8_attention = job.fp8_attention,
      .recompute = job.recompute,
      .moe = job.moe,
      .loss = job.loss,
      .cp_comm = job.parallel.cp_comm,
      .offload = job.parallel.offload_activations,
      .captured = job.cuda_graphs.full,
      .wants_arithmetic = job.wants_arithmetic && is_real(),
      .behaviour = job.framework,
      .overheads = overheads};
  if (job.lora) context.adapters = {job.lora->rank, job.lora->scale(), job.lora->four_bit_base};
  return context;
}

StepContext make_step_context(const TrainJob& job, const Cluster& cluster, Plan& plan) {
  StepContext step_context = without_groups(job, cluster);
  step_context.process_groups = make_process_groups(step_context.job, step_context.overheads.domain_ranks, plan);
  return step_context;
}

StepContext make_step_context(const TrainJob& job, const Cluster& cluster, const StepContext& like) {
  StepContext step_context = without_groups(job, cluster);
  step_context.process_groups = like.process_groups;
  if (step_context.job.parallel.zero == 0 || step_context.job.parallel.shard == 1) {
    for (DataGroups* data : {&step_context.process_groups.dense, &step_context.process_groups.experts})
      *data = {data->all, {}, data->all};
  }
  return step_context;
}

}  // namespace meshwright::training
