#include "model/training/setting.h"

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
  for (const Layer& layer : job.network->layers) {
    const nn::Moe* moe = etp != job.parallel.tp ? layer.find<nn::Moe>() : nullptr;
    if (moe != nullptr && moe->config.expert.width % etp != 0)
      return fmt::format("etp {} is neither tp nor a divisor of the experts' width of {}", etp,
                         moe->config.expert.width);
  }
  if (job.quantized()) return fmt::format("{} has no real kernels", name_of(job.precision));
  return "";
}

/// Only a job that does not ask for real arithmetic keeps these.
std::string unreal_habit(const TrainJob& job) {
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

void settle_behaviour(Setting& setting) {
  Framework& framework = setting.job.framework;
  if (setting.is_real() && setting.job.wants_arithmetic &&
      !behaviour_named(framework.behaviour).is_runnable(setting.job))
    framework.behaviour = Framework().behaviour;
  setting.behaviour = &behaviour_named(framework.behaviour);
  setting.behaviour->adapt(setting.job);
  if (setting.network().experts() > 0)
    framework.elementwise_traffic *= 1 + framework.rates->traffic_aging * years_old(framework.release);
  if (setting.job.compile) {
    framework.fused_activation = framework.fused_norm = true;
    framework.elementwise_traffic = std::min(framework.elementwise_traffic, framework.rates->compiled_traffic);
  }
  if (!framework.overlap_tensor) framework.tensor_pipelining = 0;
  framework.overlap_tensor |= framework.async_input_gradient;
}

Setting without_groups(const TrainJob& job, const Cluster& cluster) {
  Setting setting{.job = job, .timed_only = missing_kernels(job)};
  settle_behaviour(setting);
  setting.pace = pace_of(job, cluster);
  if (setting.is_real() && job.wants_arithmetic) {
    setting.job.flash_attention = true;
    setting.job.framework.fp32_gradients = true;
    setting.job.framework.vocabulary_multiple = 0;
    setting.job.framework.dropout = setting.job.framework.float32_loss = false;
  }
  if (setting.is_real()) setting.timed_only = unreal_habit(setting.job);
  return setting;
}

}  // namespace

bool Setting::has_short_rank() const {
  return nn::shards_unevenly(network(), teams.tensor.size, job.framework.vocabulary_multiple);
}

nn::Context Setting::layer_context() const {
  nn::Context context{
      .sequences = job.batch.global,
      .micro = job.batch.micro,
      .seq = job.batch.seq,
      .documents = job.batch.documents,
      .tp = teams.tensor,
      .cp = teams.context,
      .ep = teams.expert,
      .etp = teams.expert_tensor,
      .ep_near = teams.expert_near,
      .ep_far = teams.expert_far,
      .ep_far_crosses_network = std::int64_t{teams.expert.size} * teams.expert_tensor.size > pace.domain_ranks,
      .head_sharers = teams.head_sharers,
      .sequence_parallel = sequence_parallel(),
      .transient_gradients = job.parallel.zero >= 2,
      .sharded_gradients = job.parallel.zero >= 2 && teams.dense.shards,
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
      .pace = pace};
  if (job.lora) context.adapters = {job.lora->rank, job.lora->scale(), job.lora->four_bit_base};
  return context;
}

Setting make_setting(const TrainJob& job, const Cluster& cluster, Plan& plan) {
  Setting setting = without_groups(job, cluster);
  setting.teams = make_teams(setting.job, setting.pace.domain_ranks, plan);
  return setting;
}

Setting make_setting(const TrainJob& job, const Cluster& cluster, const Setting& like) {
  Setting setting = without_groups(job, cluster);
  setting.teams = like.teams;
  if (setting.job.parallel.zero == 0 || setting.job.parallel.shard == 1) {
    for (DataTeams* data : {&setting.teams.dense, &setting.teams.experts}) *data = {data->all, {}, data->all};
  }
  return setting;
}

}  // namespace meshwright::training
