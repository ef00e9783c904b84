#include "model/training/setting.h"

#include "model/training/layers/rotary.h"

namespace meshwright::training {
namespace {

std::string missing_kernels(const TrainJob& job) {
  const Network& network = *job.network;
  if (!network.transformer) return "a network given layer by layer has no real kernels";
  const Transformer& sizes = *network.transformer;
  if (sizes.experts) return "experts have no real kernels";
  if (sizes.layer_norm || sizes.latent || !sizes.gated_mlp || !sizes.rope)
    return fmt::format("{} models have no real kernels; llama, mistral, qwen2 and qwen3 do", network.type);
  if (sizes.activation != "silu" && sizes.activation != "swish")
    return fmt::format("the activation {} has no real kernel", sizes.activation);
  if (!rotary_constants(network, job.batch.seq))
    return fmt::format("{} rotary scaling with a head_dim of {} has no real kernel", sizes.rope->scaling,
                       sizes.head_dim);
  if (job.parallel.cp > 1) return "context parallelism has no real kernels";
  if (job.quantized()) return fmt::format("{} has no real kernels", name_of(job.precision));
  return "";
}

/// Only a job that does not ask for real arithmetic keeps these.
std::string unreal_habit(const TrainJob& job, std::int64_t padded_vocabulary) {
  const std::string_view remedy = "give the job a data key, or plan it with run";
  if (!job.flash_attention) return fmt::format("the plan has unfused attention; {}", remedy);
  if (!job.framework.fp32_gradients && job.precision != Precision::kFp32)
    return fmt::format("the plan keeps 16-bit gradients, as {} does; {}", job.framework.name, remedy);
  if (padded_vocabulary != job.network->transformer->vocabulary)
    return fmt::format("the plan pads the vocabulary, as {} does; {}", job.framework.name, remedy);
  return "";
}

}  // namespace

bool Setting::has_short_rank() const {
  const std::int64_t tp = teams.tensor.size;
  return is_real() && (vocabulary % tp != 0 || sizes().intermediate % tp != 0);
}

Setting make_setting(const TrainJob& job, Plan& plan) {
  Setting setting{.job = job, .timed_only = missing_kernels(job), .teams = make_teams(job, plan)};
  if (!job.network->transformer) return setting;
  if (setting.is_real() && job.wants_arithmetic) {
    setting.job.flash_attention = true;
    setting.job.framework.fp32_gradients = true;
    setting.job.framework.vocabulary_multiple = 0;
  }
  setting.vocabulary = setting.sizes().vocabulary;
  const std::int64_t multiple = setting.framework().vocabulary_multiple, tp = job.parallel.tp;
  // Padding a vocabulary that tp divides changes too little to give up a plan that can run.
  if (multiple > 0 && (!setting.is_real() || setting.vocabulary % tp != 0))
    setting.vocabulary = round_up(setting.vocabulary, multiple * tp);
  if (setting.is_real()) setting.timed_only = unreal_habit(setting.job, setting.vocabulary);
  if (setting.is_real()) setting.job.framework.dropout = false;
  return setting;
}

}  // namespace meshwright::training
