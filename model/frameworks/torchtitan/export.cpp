#include <algorithm>

#include "model/base/bundled.h"
#include "model/base/text.h"
#include "model/frameworks/common/handover.h"
#include "model/nn/modules/attention_core.h"

namespace meshwright::exchange {
namespace {

template <typename Number>
std::string entry(std::string_view key, const Number& value) {
  return fmt::format("{} = {}\n", key, value);
}
/// Only our own words are quoted.
std::string quoted_entry(std::string_view key, std::string_view word) {
  return fmt::format("{} = \"{}\"\n", key, word);
}
std::string real_entry(std::string_view key, double value) {
  const std::string text = fmt::format("{}", value);
  return entry(key, text.find_first_of(".e") == std::string::npos ? text + ".0" : text);
}

bool same_network(const Network& a, const Network& b) {
  const auto sizes = [](const Network& network) {
    const nn::AttentionCore& core = *network.find<nn::AttentionCore>();
    return std::tuple(network.blocks(), network.hidden, core.heads, core.key_value_heads);
  };
  return a.type == b.type && a.parameter_count() == b.parameter_count() &&
         a.active_parameter_count() == b.active_parameter_count() && sizes(a) == sizes(b);
}

std::string model_table(Handover& layout) {
  const Value models = *bundled_document("exchange", "torchtitan-models");
  std::vector<std::string> known;
  for (const std::string& name : models.keys()) {
    for (const std::string& flavor : models[name].keys()) {
      known.push_back(fmt::format("{} {}", name, flavor));
      if (!same_network(read_network(Field(models[name][flavor])), *layout.job.network)) continue;
      const bool fp8 = layout.job.precision == Precision::kFp8;
      return "[model]\n" + quoted_entry("name", name) + quoted_entry("flavor", flavor) +
             (fp8 ? "converters = [\"quantize.linear.float8\"]\n\n[quantize.linear.float8]\nfilter_fqns = "
                    "[\"output\"]\n"
                  : "");
    }
  }
  layout.refuse_if(true, "model", fmt::format("its models have fixed sizes ({})", join(known, ", ")));
  return "";
}

std::string training_tables(Handover& layout) {
  const TrainJob& job = layout.job;
  const Optimizer& optimizer = job.optimizer;
  layout.refuse_if(job.precision == Precision::kFp16, "precision", "it has no fp16");
  layout.refuse_if(job.parallel.offload == Offload::kOptimizer, "parallel.offload",
                   "it offloads parameters and optimiser together");
  // A pipeline takes the rank's whole batch, and cuts it into microbatches itself.
  const std::int64_t local = job.parallel.pp > 1 ? job.batch.global / job.parallel.dp : job.batch.micro;
  return "\n[optimizer]\n" + quoted_entry("name", "AdamW") + real_entry("lr", optimizer.lr) +
         real_entry("beta1", optimizer.beta1) + real_entry("beta2", optimizer.beta2) +
         real_entry("eps", optimizer.epsilon) + real_entry("weight_decay", optimizer.weight_decay) + "\n[training]\n" +
         entry("local_batch_size", local) + entry("global_batch_size", job.batch.global) +
         entry("seq_len", job.batch.seq) +
         (optimizer.clip > 0 ? real_entry("max_norm", optimizer.clip) : entry("max_norm", "inf")) +
         (layout.steps() > 0 ? entry("steps", layout.steps()) : "") +
         quoted_entry("mixed_precision_param", job.precision == Precision::kFp32 ? "float32" : "bfloat16") +
         entry("enable_cpu_offload", job.parallel.offload == Offload::kParameters);
}

std::string sharding_entries(Handover& layout) {
  const Parallelism& parallel = layout.job.parallel;
  const std::int64_t replicas = std::int64_t{parallel.dp} * parallel.cp;
  const std::int64_t shards = parallel.zero == 0 ? 1 : parallel.shard > 0 ? parallel.shard : replicas;
  layout.refuse_if(layout.has_replicas() && parallel.zero == 1 && parallel.pp == 1, "parallel.zero",
                   "without a pipeline it has 0, 2 and 3");
  if (layout.has_replicas() && parallel.zero > 1 && parallel.pp > 1)
    layout.notes.emplace_back(
        "Its pipelines keep gradients whole and reduce them once a step, as zero 1 does: faster and larger than "
        "predicted.");
  layout.refuse_if(layout.has_replicas() && parallel.zero == 0 && parallel.ranks() > parallel.dp, "parallel.zero",
                   "beside other kinds of parallelism it always shards");
  layout.refuse_if(parallel.zero > 0 && shards % parallel.cp != 0, "parallel.shard", "it must be a multiple of cp");
  return entry("data_parallel_replicate_degree", replicas / shards) +
         entry("data_parallel_shard_degree", shards / parallel.cp) +
         quoted_entry("fsdp_reshard_after_forward", parallel.zero == 3 ? "always" : "never");
}

std::string stage_modules(const Handover& layout) {
  std::string text = "module_fqns_per_model_part = [\n";
  std::int64_t block = 0;
  for (const std::vector<const Layer*>& stage : layout.stages) {
    std::vector<std::string> names;
    for (const Layer* layer : stage) {
      if (layer->kind == Layer::Kind::kEmbedding) names.emplace_back("tok_embeddings");
      if (layer->kind == Layer::Kind::kBlock) names.push_back(fmt::format("layers.{}", block++));
      if (layer->kind == Layer::Kind::kNorm) names.emplace_back("norm");
      if (layer->kind == Layer::Kind::kHead) names.emplace_back("output");
    }
    text += fmt::format("  [\"{}\"],\n", join(names, "\", \""));
  }
  return text + "]\n";
}

std::string pipeline_entries(Handover& layout) {
  const TrainJob& job = layout.job;
  layout.refuse_if(job.pipeline["global_spec"].size() > 0 || job.pipeline["global_spec"].is_text(),
                   "pipeline.global_spec", "each of its stages makes its own rotary table");
  if (job.parallel.pp == 1) return "";
  const std::string& ours = layout.schedule;
  const std::string_view name = ours == "1f1b"          ? "1F1B"
                                : ours == "interleaved" ? "Interleaved1F1B"
                                : ours == "gpipe"       ? (layout.chunks() > 1 ? "LoopedBFS" : "GPipe")
                                : ours == "zb-v"        ? "ZBVZeroBubble"
                                : ours == "dualpipev"   ? "DualPipeV"
                                                        : "";
  layout.refuse_if(name.empty(), "pipeline.schedule",
                   fmt::format("it has no name for {}; --to pytorch-csv writes any schedule", ours));
  layout.refuse_if(ours == "dualpipev" && job.microbatches() < std::ssize(layout.stages), "pipeline.schedule",
                   "it needs a microbatch for each stage");
  layout.refuse_if(ours == "interleaved" &&
                       job.microbatches() % std::max<std::int64_t>(1, job.microbatches() / job.parallel.pp) != 0,
                   "pipeline.schedule", "it needs rounds of equal size");
  layout.refuse_if(job.network->tied(), "parallel.pp", "it does not tie weights across stages");
  if (ours == "zb-v")
    layout.notes.emplace_back("PyTorch places ZB-V's weight gradients by its own rule; --to pytorch-csv gives ours.");
  return quoted_entry("pipeline_parallel_schedule", name) +
         entry("pipeline_parallel_microbatch_size", job.batch.micro) + stage_modules(layout);
}

std::string parallelism_table(Handover& layout) {
  const Parallelism& parallel = layout.job.parallel;
  layout.refuse_if(!layout.has_order(kUsualOrder), "parallel.order", "it has tp-cp-dp-pp");
  layout.refuse_if(parallel.tp > 1 && !parallel.sequence_parallel, "parallel.sequence_parallel",
                   "its tensor parallelism always has it");
  layout.refuse_if(parallel.cp > 1 && layout.job.batch.seq % (2 * std::int64_t{parallel.cp}) != 0, "parallel.cp",
                   "the sequence must be a multiple of twice this");
  std::string text = "\n[parallelism]\n" + sharding_entries(layout) + entry("tensor_parallel_degree", parallel.tp) +
                     entry("context_parallel_degree", parallel.cp);
  if (parallel.cp > 1) text += quoted_entry("context_parallel_rotate_method", "alltoall");
  if (layout.job.network->experts() > 0) {
    const std::int32_t etp = parallel.expert_tp();
    layout.refuse_if(etp != parallel.tp && (etp != 1 || parallel.ep == 1), "parallel.etp",
                     "it is tp, or 1 with expert parallelism");
    text += entry("expert_parallel_degree", parallel.ep) +
            entry("expert_tensor_parallel_degree", parallel.ep > 1 ? etp : 1);
  }
  return text + entry("pipeline_parallel_degree", parallel.pp) + pipeline_entries(layout);
}

std::string checkpoint_table(Handover& layout) {
  const Recompute& recompute = layout.job.recompute;
  const std::string head = "\n[activation_checkpoint]\n";
  const std::vector<std::int64_t> blocks = layout.blocks();
  const std::int64_t most = *std::max_element(blocks.begin(), blocks.end()), count = recompute.layers.value_or(most);
  if (recompute.kind == Recompute::Kind::kNone || count == 0) return head + quoted_entry("mode", "none");
  if (recompute.kind == Recompute::Kind::kSelective) {
    layout.notes.emplace_back(
        "Its per-op recomputation also repeats every other matmul: slower and smaller than predicted.");
    return head + quoted_entry("mode", "selective") + quoted_entry("selective_ac_option", "op");
  }
  if (count >= most) return head + quoted_entry("mode", "full");
  layout.refuse_if(most % count != 0, "recompute.layers",
                   fmt::format("it recomputes every nth layer, and {} does not divide a stage's {}", count, most));
  return head + quoted_entry("mode", "selective") + quoted_entry("selective_ac_option", std::to_string(most / count));
}

}  // namespace

std::string write_torchtitan(Handover& layout) {
  layout.refuse_if(!layout.job.network->is_language_model(), "model", "it has no network given layer by layer");
  if (!layout.refusals.empty()) return "";
  layout.refuse_if(layout.job.lora.has_value(), "lora", "it trains every weight");
  layout.refuse_if(!layout.job.flash_attention, "attention", "its attention is fused");
  layout.notes.emplace_back("Add model.hf_assets_path and training.dataset, or give them on its command line.");
  std::string text = fmt::format("# For {} GPUs.\n", layout.job.parallel.ranks());
  for (const auto table : {model_table, training_tables, parallelism_table, checkpoint_table}) text += table(layout);
  return text;
}

}  // namespace meshwright::exchange
