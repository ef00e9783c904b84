#include "model/frameworks/torchtitan/settings.h"

#include <algorithm>

#include "model/base/bundled.h"
#include "model/base/text.h"
#include "model/frameworks/common/same_network.h"
#include "model/nn/modules/attention.h"
#include "model/nn/modules/rotary.h"

namespace meshwright::exchange::torchtitan {
namespace {

void note_constants(Handover& layout, const Network& theirs) {
  const Network& ours = *layout.job.network;
  const auto note = [&](std::string_view key, double wanted, double built) {
    if (wanted != built)
      layout.notes.push_back(fmt::format("Its model has {} {:g}, where the job's has {:g}.", key, built, wanted));
  };
  note("rope_theta", ours.find<nn::Rotary>()->rope.theta, theirs.find<nn::Rotary>()->rope.theta);
  note("rms_norm_eps", ours.find<nn::Norm>()->style.epsilon, theirs.find<nn::Norm>()->style.epsilon);
}

void limit_pipeline(Limits& layout) {
  const TrainJob& job = layout.job;
  if (schedule_name(layout).empty()) {
    layout.refuse_if(true, "pipeline.schedule",
                     fmt::format("it has no name for {}; --to pytorch-csv writes any schedule", layout.schedule));
  }
  const std::int64_t microbatches = job.microbatches(), pp = job.parallel.pp;
  layout.refuse_if((layout.schedule == "dualpipev" || layout.schedule == "1f1b") && microbatches < pp * layout.chunks,
                   "parallel.pp, pipeline.schedule, batch.micro", "its schedule needs a microbatch for each stage");
  layout.refuse_if(layout.schedule == "interleaved" && microbatches % std::max<std::int64_t>(1, microbatches / pp) != 0,
                   "pipeline.schedule", "it needs rounds of equal size");
  layout.refuse_if(job.network->tied(), "parallel.pp", "it does not tie weights across stages");
  layout.refuse_if(job.mtp > 0, "parallel.pp", "its multi-token prediction has no pipeline");
  layout.avoid_if(layout.has_replicas() && job.parallel.zero > 1 && job.framework.behaviour != "torchtitan",
                  "parallel.zero, parallel.pp",
                  "its pipelines keep gradients whole and reduce them once a step, as ZeRO 1 does");
}

}  // namespace

Flavor find_flavor(Handover& layout, bool may_resize) {
  const Value models = *bundled_document("exchange", "torchtitan-models");
  const Network& ours = *layout.job.network;
  std::vector<std::string> known;
  for (const std::string& name : models.keys()) {
    for (const std::string& flavor : models[name].keys()) {
      known.push_back(fmt::format("{} {}", name, flavor));
      Network theirs = read_network(Field(models[name][flavor]));
      const std::int64_t spare = theirs.blocks() - ours.blocks();
      if (spare < 0 || (spare > 0 && !may_resize)) continue;
      theirs.layers.erase(theirs.layers.end() - 2 - spare, theirs.layers.end() - 2);
      if (!same_network(theirs, ours)) continue;
      note_constants(layout, theirs);
      return {name, flavor, spare > 0 ? ours.blocks() : 0};
    }
  }
  if (const std::optional<OwnSizes> sizes = may_resize ? own_sizes_of(ours) : std::nullopt) {
    const Value model = model_of(*sizes);
    note_constants(layout, read_network(Field(model)));
    return {sizes->name, "resized", 0, sizes};
  }
  layout.refuse_if(true, "model",
                   may_resize ? "it has Llama 3's and Qwen3's layers in any size, and DeepSeek's in its own sizes"
                              : fmt::format("its models have fixed sizes ({})", join(known, ", ")));
  return {};
}

Sharding sharding_of(const Parallelism& parallel) {
  const std::int64_t all = std::int64_t{parallel.dp} * parallel.cp;
  const std::int64_t shards = parallel.zero == 0 ? 1 : parallel.shard > 0 ? parallel.shard : all;
  return {all / shards, std::max<std::int64_t>(1, shards / parallel.cp), parallel.zero == 3 ? "default" : "never"};
}

std::string_view schedule_name(const Limits& layout) {
  const std::string& ours = layout.schedule;
  return ours == "1f1b"          ? "1F1B"
         : ours == "interleaved" ? "Interleaved1F1B"
         : ours == "gpipe"       ? (layout.chunks > 1 ? "LoopedBFS" : "GPipe")
         : ours == "zb-v"        ? "ZBVZeroBubble"
         : ours == "dualpipev"   ? "DualPipeV"
                                 : "";
}

std::string stage_modules(const Handover& layout, std::string_view head, std::string_view indent) {
  std::string text;
  std::int64_t block = 0;
  for (const std::vector<const Layer*>& stage : layout.stages) {
    std::vector<std::string> names;
    for (const Layer* layer : stage) {
      if (layer->kind == Layer::Kind::kEmbedding) names.emplace_back("tok_embeddings");
      if (layer->kind == Layer::Kind::kBlock) names.push_back(fmt::format("layers.{}", block++));
      if (layer->kind == Layer::Kind::kNorm) names.emplace_back("norm");
      if (layer->kind == Layer::Kind::kHead) names.emplace_back(head);
    }
    text += fmt::format("{}[\"{}\"],\n", indent, join(names, "\", \""));
  }
  return text;
}

std::string real(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

void limit_layout(Limits& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(!layout.has_order(kUsualOrder), "parallel.order", "it has tp-cp-dp-pp");
  layout.refuse_if(layout.has_replicas() && parallel.zero == 1 && parallel.pp == 1, "parallel.zero, parallel.pp",
                   "without a pipeline it has 0, 2 and 3");
  layout.refuse_if(parallel.zero == 0 && parallel.cp > 1, "parallel.zero, parallel.cp", "it always shards over cp");
  layout.refuse_if(parallel.zero > 0 && parallel.shard % parallel.cp != 0, "parallel.shard",
                   "it must be a multiple of cp");
  layout.refuse_if(parallel.offload == Offload::kOptimizer, "parallel.offload",
                   "it offloads parameters and optimizer together");
  const std::int64_t pieces =
      (parallel.sequence_parallel ? parallel.tp : 1) * (parallel.cp > 1 ? 2 * std::int64_t{parallel.cp} : 1);
  layout.refuse_if(job.batch.seq % pieces != 0, parallel.cp > 1 ? "parallel.cp" : "parallel.sequence_parallel",
                   "the sequence must be a multiple of tp x 2 x cp");
  const auto* attention = job.network->find<nn::Attention>();
  layout.refuse_if(attention != nullptr && attention->config.key_value_heads % parallel.tp != 0, "parallel.tp",
                   "it must divide the key-value heads");
  if (job.network->experts() > 0) {
    const Sharding sharding = sharding_of(parallel);
    layout.refuse_if(
        parallel.ep > 1 &&
            sharding.shards * parallel.cp * parallel.tp % (std::int64_t{parallel.ep} * parallel.expert_tp()) != 0,
        "parallel.ep", "its groups must lie within those that shard the state");
  }
  if (parallel.pp > 1) limit_pipeline(layout);
}

void check_job(Handover& layout) {
  const TrainJob& job = layout.job;
  layout.refuse_if(job.lora.has_value(), "lora", "this form trains every weight");
  layout.refuse_if(!job.flash_attention || job.fp8_attention, "attention", "its attention is fused, in 16 bits");
  layout.refuse_if(job.precision == Precision::kFp16, "precision", "it has no fp16");
  layout.refuse_if(job.optimizer.kind != Optimizer::Kind::kAdamW, "optimizer.kind", "this form has AdamW");
  layout.refuse_if(bool(job.parallel.offload_activations), "parallel.offload_activations", "this form has none");
  layout.refuse_if(job.pipeline["global_spec"].size() > 0 || job.pipeline["global_spec"].is_text(),
                   "pipeline.global_spec", "each of its stages makes its own rotary table");
  if (job.parallel.pp > 1 && layout.schedule == "zb-v")
    layout.notes.emplace_back("PyTorch places ZB-V's weight gradients by its own rule; --to pytorch-csv gives ours.");
  if (job.framework.allocator == "expandable")
    layout.notes.emplace_back("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, as its run_train.sh does.");
  if (job.network->experts() == 0) return;
  layout.refuse_if(job.moe.drops(), "moe.routing", "it drops no tokens");
  layout.refuse_if(job.moe.overlap, "moe.overlap", "this form has none");
  layout.refuse_if(job.moe.kernels != MoeOptions::Kernels::kGrouped, "moe.kernels", "its matmuls are grouped");
  layout.note_routing();
}

}  // namespace meshwright::exchange::torchtitan
