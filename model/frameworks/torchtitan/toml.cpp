#include <algorithm>

#include "model/frameworks/common/targets.h"
#include "model/frameworks/torchtitan/settings.h"

// The TOML file of torchtitan 0.2.2, the last release that reads one.
namespace meshwright::exchange {
namespace {

using namespace torchtitan;

template <typename Number>
std::string entry(std::string_view key, const Number& value) {
  return fmt::format("{} = {}\n", key, value);
}
/// Only our own words are quoted.
std::string quoted_entry(std::string_view key, std::string_view word) {
  return fmt::format("{} = \"{}\"\n", key, word);
}

std::string model_tables(Handover& layout) {
  const TrainJob& job = layout.job;
  const Flavor found = find_flavor(layout, /*may_resize=*/false);
  layout.refuse_if(found.name == "llama3" && job.network->tied(), "model", "it has no tied Llama");
  layout.refuse_if(job.quantized() && job.precision != Precision::kFp8, "precision", "this form has fp8 alone");
  std::string text = "[model]\n" + quoted_entry("name", found.name) + quoted_entry("flavor", found.flavor);
  if (job.precision != Precision::kFp8) return text;
  if (!job.compile)
    layout.notes.emplace_back("Its fp8 is slower than bf16 unless it is compiled: give the job compile=true.");
  return text + "converters = [\"quantize.linear.float8\"]\n\n[quantize.linear.float8]\nfilter_fqns = [\"output\"]\n" +
         entry("enable_fsdp_float8_all_gather", job.framework.fp8_parameters);
}

std::string training_tables(Handover& layout) {
  const TrainJob& job = layout.job;
  const Optimizer& optimizer = job.optimizer;
  layout.refuse_if(optimizer.moments != DType::kFloat32, "optimizer.moments", "they are float32");
  // A pipeline takes the rank's whole batch, and cuts it into microbatches itself.
  const std::int64_t local = job.parallel.pp > 1 ? job.batch.global / job.parallel.dp : job.batch.micro;
  const double clip = layout.clip();
  return "\n[optimizer]\n" + quoted_entry("name", "AdamW") + entry("lr", real(optimizer.lr)) +
         entry("beta1", real(optimizer.beta1)) + entry("beta2", real(optimizer.beta2)) +
         entry("eps", real(optimizer.epsilon)) + entry("weight_decay", real(optimizer.weight_decay)) +
         "\n[training]\n" + entry("local_batch_size", local) + entry("global_batch_size", job.batch.global) +
         entry("seq_len", job.batch.seq) + entry("max_norm", clip > 0 ? real(clip) : "inf") +
         entry("steps", layout.steps("training.steps")) +
         quoted_entry("mixed_precision_param", job.precision == Precision::kFp32 ? "float32" : "bfloat16") +
         entry("enable_cpu_offload", job.parallel.offload == Offload::kParameters);
}

bool overlaps_tensor(const TrainJob& job) { return job.framework.overlap_tensor && job.parallel.tp > 1; }

std::string parallelism_table(Handover& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  const Sharding sharding = sharding_of(parallel);
  std::string text = "\n[parallelism]\n" + entry("data_parallel_replicate_degree", sharding.replicas) +
                     entry("data_parallel_shard_degree", sharding.shards) +
                     quoted_entry("fsdp_reshard_after_forward", sharding.policy) +
                     entry("tensor_parallel_degree", parallel.tp) + entry("context_parallel_degree", parallel.cp);
  if (overlaps_tensor(job) && job.compile) text += entry("enable_async_tensor_parallel", true);
  if (parallel.cp > 1) {
    layout.refuse_if(parallel.cp_comm == ContextComm::kAllToAll, "parallel.cp_comm", "it has ring and all_gather");
    text += quoted_entry("context_parallel_rotate_method",
                         parallel.cp_comm == ContextComm::kRing ? "alltoall" : "allgather");
  }
  if (job.network->experts() > 0) {
    text += entry("expert_parallel_degree", parallel.ep) +
            entry("expert_tensor_parallel_degree", parallel.ep > 1 ? parallel.expert_tp() : 1);
    const bool spread = parallel.ep > 1;
    layout.refuse_if(spread && job.moe.dispatcher == MoeOptions::Dispatcher::kHybridEp, "moe.dispatcher",
                     "it has alltoall and deepep");
    if (spread && job.moe.dispatcher == MoeOptions::Dispatcher::kDeepEp)
      text += quoted_entry("expert_parallel_comm_backend", "deepep");
  }
  text += entry("pipeline_parallel_degree", parallel.pp);
  if (parallel.pp == 1) return text;
  return text + quoted_entry("pipeline_parallel_schedule", schedule_name(layout)) +
         entry("pipeline_parallel_microbatch_size", job.batch.micro) + "module_fqns_per_model_part = [\n" +
         stage_modules(layout, "output", "  ") + "]\n";
}

std::string checkpoint_table(Handover& layout) {
  const Recompute& recompute = layout.job.recompute;
  const std::string head = "\n[activation_checkpoint]\n";
  if (!layout.recomputes()) return head + quoted_entry("mode", "none");
  if (recompute.kind != Recompute::Kind::kFull)
    return head + quoted_entry("mode", "selective") + quoted_entry("selective_ac_option", "op");
  const std::vector<std::int64_t> blocks = layout.blocks();
  const std::int64_t most = *std::max_element(blocks.begin(), blocks.end()), count = recompute.layers.value_or(most);
  if (count >= most) return head + quoted_entry("mode", "full");
  layout.refuse_if(most % count != 0, "recompute.layers",
                   fmt::format("it recomputes every nth layer, and {} does not divide a stage's {}", count, most));
  return head + quoted_entry("mode", "selective") + quoted_entry("selective_ac_option", std::to_string(most / count));
}

std::string kernel_tables(Handover& layout) {
  const TrainJob& job = layout.job;
  layout.refuse_if(job.loss == LossKind::kChunked, "loss", "it has plain, and fused by compiling");
  layout.refuse_if(job.cuda_graphs.any(), "cuda_graphs", "it has none");
  layout.refuse_if(job.mtp > 0, "mtp", "it has none");
  layout.refuse_if(overlaps_tensor(job) && !job.compile, "framework.overlap_tensor", "it needs compile=true");
  const bool fused = job.loss == LossKind::kFused;
  std::string text;
  if (job.compile || fused)
    text = "\n[compile]\nenable = true\n" + entry("components", !fused        ? R"(["model"])"
                                                                : job.compile ? R"(["model", "loss"])"
                                                                              : R"(["loss"])");
  const bool forced = job.network->experts() > 0 && job.moe.routing == MoeOptions::Routing::kBalanced;
  return forced ? text + "\n[debug]\nmoe_force_load_balance = true\n" : text;
}

}  // namespace

void limit_torchtitan_toml(Limits& layout) {
  limit_layout(layout);
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(parallel.tp > 1 && !parallel.sequence_parallel, "parallel.sequence_parallel",
                   "its tensor parallelism always has it");
  layout.refuse_if(layout.has_replicas() && parallel.zero == 0 && parallel.ranks() > parallel.dp, "parallel.zero",
                   "beside other kinds of parallelism it always shards");
  layout.avoid_if(!layout.has_replicas() && parallel.ranks() > 1 && job.precision != Precision::kFp32, "parallel.dp",
                  "with tp or pp and nothing to shard over, it trains in float32");
  layout.refuse_if(parallel.pp > 1 && job.network->type.starts_with("qwen3"), "parallel.pp",
                   "its Qwen3 has no pipeline");
  layout.refuse_if(parallel.cp > 1 && job.network->type.starts_with("deepseek"), "parallel.cp",
                   "its DeepSeek has none");
  const std::int32_t etp = parallel.expert_tp();
  layout.refuse_if(job.network->experts() > 0 && etp != parallel.tp && (etp != 1 || parallel.ep == 1), "parallel.etp",
                   "it is tp, or 1 with expert parallelism");
  layout.avoid_if(job.recompute.kind == Recompute::Kind::kSelective || job.recompute.modules, "recompute",
                  "its selective checkpointing is per_op, which is slower and smaller than predicted");
}

std::string write_torchtitan_toml(Handover& layout) {
  check_job(layout);
  layout.notes.emplace_back("Add model.hf_assets_path and training.dataset, or give them on its command line.");
  std::string text = fmt::format("# For {} GPUs.{}\n", layout.job.parallel.ranks(),
                                 layout.job.framework.name == "fsdp" ? " Predicted with framework: fsdp" : "");
  for (const auto table : {model_tables, training_tables, parallelism_table, checkpoint_table, kernel_tables})
    text += table(layout);
  return text;
}

}  // namespace meshwright::exchange
