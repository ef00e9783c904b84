#include <algorithm>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/frameworks/common/llama_like.h"
#include "model/frameworks/common/targets.h"
#include "model/frameworks/paddle/group_sharded.h"

namespace meshwright::exchange {
namespace {

/// A JSON string is a Python one too, whatever a layer is called.
std::string literal(std::string_view text) { return to_json(Value(text)); }

std::string literals(const std::vector<std::string>& texts) { return to_json(Value::list(texts)); }

/// Outermost axis first.
std::string mesh_line(const Parallelism& parallel) {
  std::vector<std::string> names, sizes;
  for (auto axis = parallel.order.rbegin(); axis != parallel.order.rend(); ++axis) {
    if (*axis == Axis::kContext) continue;
    names.emplace_back(*axis == Axis::kTensor ? "mp" : name_of(*axis));
    sizes.push_back(std::to_string(*axis == Axis::kTensor ? parallel.tp
                                   : *axis == Axis::kData ? parallel.dp
                                                          : parallel.pp));
  }
  return fmt::format("mesh = dist.ProcessMesh(np.arange({}).reshape({}), dim_names={})\n", parallel.ranks(),
                     join(sizes, ", "), literals(names));
}

std::string tensor_config(Handover& layout) {
  const TrainJob& job = layout.job;
  if (job.parallel.tp == 1) return "";
  const std::string columns = "dist.ColWiseParallel()", rows = "dist.RowWiseParallel()";
  std::vector<std::pair<std::string, std::string>> plan = {
      {"model.embed_tokens",
       job.parallel.sequence_parallel ? fmt::format("[{}, dist.SequenceParallelBegin()]", rows) : rows}};
  for (const std::string_view name :
       {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj"})
    plan.emplace_back(fmt::format("model.layers.*.{}", name), columns);
  plan.insert(plan.end(), {{"model.layers.*.self_attn.o_proj", rows}, {"model.layers.*.mlp.down_proj", rows}});
  if (!job.network->tied()) plan.emplace_back("lm_head.weight", columns);
  if (job.parallel.sequence_parallel) {
    plan.insert(plan.end(), {{"model.layers.*.self_attn", "dist.SequenceParallelDisable()"},
                             {"model.layers.*.mlp", "dist.SequenceParallelDisable(need_transpose=False)"},
                             {"lm_head", "dist.SequenceParallelEnd()"}});
  }
  std::string text = "    \"mp_config\": {\n        \"parallelize_plan\": {\n";
  for (const auto& [name, how] : plan) text += fmt::format("            {}: {},\n", literal(name), how);
  return text + "        }\n    },\n";
}

/// With several chunks a rank, Paddle cuts the blocks evenly by itself.
std::string split_spec(Handover& layout) {
  const std::vector<std::int64_t> blocks = layout.blocks();
  if (layout.chunks > 1) {
    const bool even =
        blocks.front() > 0 && std::count(blocks.begin(), blocks.end(), blocks.front()) == std::ssize(blocks);
    layout.refuse_if(!even, "pipeline.chunks", "each of its chunks has as many of a transformer's blocks");
    const std::string& name = layout.stages[1].front()->name;
    return literal(name.substr(0, name.rfind('.')));
  }
  std::string text = "{\n";
  for (std::size_t stage = 0; stage + 1 < layout.stages.size(); ++stage) {
    const std::vector<const Layer*>& layers = layout.stages[stage];
    const auto last =
        std::find_if(layers.rbegin(), layers.rend() - 1, [](const Layer* layer) { return !layer->aside; });
    text += fmt::format("            {}: dist.SplitPoint.END,\n", literal((*last)->name));
  }
  return text + "        }";
}

std::string pipeline_config(Handover& layout) {
  if (layout.job.parallel.pp == 1) return "";
  std::string text = fmt::format("    \"pp_config\": {{\n        \"split_spec\": {},\n", split_spec(layout));
  std::vector<std::string> globals;
  for (const Field& name : Field(layout.job.pipeline)["global_spec"].items()) globals.push_back(name.text());
  if (!globals.empty()) text += fmt::format("        \"global_spec\": {},\n", literals(globals));
  return text + "    },\n";
}

std::string_view schedule_mode(const Limits& layout) {
  const std::string& ours = layout.schedule;
  return ours == "1f1b"                          ? "1F1B"
         : ours == "interleaved"                 ? "VPP"
         : ours == "gpipe" && layout.chunks == 1 ? "FThenB"
         : ours == "zb-h1"                       ? "ZBH1"
                                                 : "";
}

std::string strategy_lines(Handover& layout) {
  const TrainJob& job = layout.job;
  std::string text;
  const auto set = [&](std::string_view key, const auto& value) {
    text += fmt::format("strategy.{} = {}\n", key, value);
  };
  if (job.precision != Precision::kFp32) {
    set("amp.enable", "True");
    set("amp.level", literal("o2"));
    set("amp.dtype", literal(job.precision == Precision::kFp16 ? "float16" : "bfloat16"));
    set("amp.use_master_grad", job.framework.fp32_gradients ? "True" : "False");
  }
  if (job.parallel.pp == 1) {
    set("gradient_merge.enable", job.microbatches() > 1 ? "True" : "False");
    set("gradient_merge.k_steps", job.microbatches());
    return text;
  }
  set("pipeline.enable", "True");
  set("pipeline.schedule_mode", literal(schedule_mode(layout)));
  set("pipeline.pp_degree", job.parallel.pp);
  set("pipeline.micro_batch_size", job.batch.micro);
  set("pipeline.accumulate_steps", job.microbatches());
  if (layout.chunks == 1) return text;
  set("pipeline.vpp_degree", layout.chunks);
  set("pipeline.vpp_seg_method", literal("DecoderLayer"));
  layout.notes.emplace_back("Set vpp_seg_method to the class name of your model's blocks.");
  return text;
}

std::vector<std::string> recomputed_layers(Handover& layout) {
  const Recompute& recompute = layout.job.recompute;
  std::vector<std::string> names;
  for (const std::vector<const Layer*>& stage : layout.stages) {
    std::int64_t left = recompute.kind == Recompute::Kind::kFull ? recompute.layers.value_or(kMostLayers) : 0;
    for (const Layer* layer : stage) {
      const bool block = layer->kind == Layer::Kind::kBlock || (layer->kind == Layer::Kind::kOpaque && !layer->aside);
      if (block && left-- > 0) names.push_back(layer->name);
    }
  }
  return names;
}

constexpr std::string_view kHead =
    R"("""A layout for Paddle: call parallelize(model, optimizer), and give `strategy` to dist.to_static."""

import functools

import numpy as np
import paddle.distributed as dist
from paddle.distributed.fleet.utils import recompute

)";
constexpr std::string_view kTail = R"(

def parallelize(model, optimizer):
    for name, layer in model.named_sublayers():
        if name in recomputed:
            layer.forward = functools.partial(recompute, layer.forward)
    return dist.parallelize(model, optimizer, mesh=mesh, config=config)
)";

constexpr std::string_view kGroupSharded =
    R"("""A layout for Paddle's dynamic graph: call parallelize(model, optimizer) after dist.init_parallel_env()."""

import functools

import paddle
from paddle.distributed.fleet.utils import recompute
from paddle.distributed.sharding import group_sharded_parallel

sharding = {{"level": "{}", "offload": {}, "segment_size": {}}}
dtype = "{}"
accumulate_steps = {}
recomputed = {}


def parallelize(model, optimizer, scaler=None):
    """Returns the three of them, sharded."""
    for name, layer in model.named_sublayers():
        if name in recomputed:
            layer.forward = functools.partial(recompute, layer.forward)
    if dtype != "float32":
        model, optimizer = paddle.amp.decorate(model, optimizer, level="O2", dtype=dtype)
    return group_sharded_parallel(model, optimizer, scaler=scaler, **sharding)
)";

std::string write_group_sharded(Handover& layout) {
  const TrainJob& job = layout.job;
  layout.notes.push_back(
      fmt::format("Layers have Hugging Face's names. Your script gives the model{} and the optimizer, and steps after "
                  "{} batches of {} x {} a rank.",
                  job.lora ? " with its LoRA adapter" : "", job.microbatches(), job.batch.micro, job.batch.seq));
  return fmt::format(kGroupSharded, job.parallel.zero == 3 ? "p_g_os" : "os_g",
                     job.parallel.offload != Offload::kNone ? "True" : "False", job.framework.persistent_elements,
                     name_of(job.dtype()), job.microbatches(), literals(recomputed_layers(layout)));
}

}  // namespace

void limit_paddle(Limits& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  const Network& network = *job.network;
  layout.refuse_if(parallel.cp > 1, "parallel.cp", "it needs the attention kernel as a layer with a name");
  layout.refuse_if(parallel.ep > 1, "parallel.ep", "parallelize has no expert parallelism");
  layout.refuse_if(parallel.shard > 0 && parallel.shard != parallel.dp, "parallel.shard", "it shards over all of dp");
  if (parallel.tp > 1) {
    const auto* attention = network.find<nn::Attention>();
    layout.refuse_if(!is_llama_like(network) || attention == nullptr || network.experts() > 0 ||
                         attention->config.key_value_heads % parallel.tp != 0,
                     "parallel.tp",
                     "its plan is written for dense models with Llama's layers, and whole key-value heads");
  }
  layout.refuse_if(layout.recomputes() && job.recompute.kind != Recompute::Kind::kFull, "recompute",
                   "it recomputes whole layers");
  layout.refuse_if(parallel.pp > 1 && schedule_mode(layout).empty(), "pipeline.schedule",
                   "it runs 1f1b, interleaved, zb-h1, and gpipe with one chunk");
  const bool offloads = parallel.offload != Offload::kNone;
  layout.refuse_if(offloads && parallel.zero == 0, "parallel.offload, parallel.zero", "it needs ZeRO 1 or more");
  layout.refuse_if(offloads && parallel.ranks() == 1, "parallel.offload", "it needs ranks to shard over");
  if (!is_group_sharded(job)) return;
  for (const auto& [key, degree] : {std::pair{"parallel.tp", parallel.tp}, {"parallel.pp", parallel.pp}}) {
    layout.refuse_if(degree > 1, offloads ? fmt::format("parallel.offload, {}", key) : key,
                     "group_sharded_parallel, which offloads, is written for data parallelism alone");
  }
  layout.refuse_if(parallel.zero == 3 && parallel.offload == Offload::kOptimizer, "parallel.offload",
                   "at ZeRO 3 it offloads the parameters too");
  layout.refuse_if(parallel.zero < 3 && offloads && job.precision != Precision::kFp16, "parallel.offload",
                   "below ZeRO 3 it offloads only with precision=fp16");
}

std::string write_paddle(Handover& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(job.quantized(), "precision", "its mixed precision has no fp8");
  layout.refuse_if(bool(parallel.offload_activations), "parallel.offload_activations", "this form has none");
  layout.refuse_if(job.compile || job.cuda_graphs.any(), job.compile ? "compile" : "cuda_graphs", "this form has none");
  const Optimizer& optimizer = job.optimizer;
  const double clip = layout.clip();
  layout.notes.push_back(
      fmt::format("The prediction has {} with {} moments, {}, and a {} loss.",
                  optimizer.kind == Optimizer::Kind::kMuon ? "Muon" : "AdamW", name_of(optimizer.moments),
                  clip > 0 ? fmt::format("ClipGradByGlobalNorm({:g})", clip) : "no clipping", name_of(job.loss)));
  if (is_group_sharded(job)) return write_group_sharded(layout);
  layout.notes.push_back(fmt::format(
      "Layers have Hugging Face's names. Your script gives the model{}, the optimizer, and batches of {} x {}.",
      job.lora ? " with its LoRA adapter" : "", parallel.pp > 1 ? job.batch.global : job.batch.micro * parallel.dp,
      job.batch.seq));
  const std::string tensor = tensor_config(layout), pipeline = pipeline_config(layout);
  const std::string recomputed = literals(recomputed_layers(layout)), strategy = strategy_lines(layout);
  return fmt::format(
      "{}{}config = {{\n    \"dp_config\": {{\"sharding_level\": {}}},\n{}{}}}\nrecomputed = {}\n\n"
      "strategy = dist.Strategy()\n{}{}",
      kHead, mesh_line(parallel), parallel.zero, tensor, pipeline, recomputed, strategy, kTail);
}

}  // namespace meshwright::exchange
