#include "gui/editor/form_fields.h"

#include "gui/models/job_text.h"
#include "model/base/bundled.h"
#include "model/pipeline/schedule.h"

namespace meshwright::gui {
namespace {

using Names = std::vector<std::string>;

const Names kDegrees = {"1", "2", "4", "8", "16", "32", "64"};
const Names kTypes = {"float32", "bfloat16", "float16", "float8_e4m3", "int8"};

FormField cluster(int columns) {
  return {"cluster.preset", "Cluster", columns, "dgx-h100", bundled_names("clusters"), "A preset, or a cluster file"};
}

using Fields = std::vector<FormField>;

bool is_above_one(const FormContext& context, std::string_view key) {
  const Value& value = value_at(context.job, key);
  return !value.is_null() && inline_yaml(value) != "1";
}

bool has_experts(const FormContext& context) { return context.has_experts; }
bool has_tp(const FormContext& context) { return is_above_one(context, "parallel.tp"); }
bool has_cp(const FormContext& context) { return is_above_one(context, "parallel.cp"); }
bool has_pipeline(const FormContext& context) {
  return is_above_one(context, "parallel.pp") || context.job.contains("pipeline");
}
bool has_lora(const FormContext& context) { return context.job.contains("lora"); }
bool has_budget(const FormContext& context) { return context.job.contains("budget"); }
bool is_wanted(const FormContext& context) { return context.wants_more; }
bool is_wanted_for_experts(const FormContext& context) { return context.wants_more && context.has_experts; }
bool is_wanted_when_quantized(const FormContext& context) {
  const std::string precision = context.job["precision"].text();
  return context.wants_more && (precision.find("fp8") != std::string::npos || precision == "nvfp4");
}

FormField flag(std::string key, std::string caption, std::string help) {
  return {std::move(key), std::move(caption), 3, "", {}, std::move(help), true};
}

void add(Fields& all, bool (*applies)(const FormContext&), Fields fields) {
  for (FormField& field : fields) {
    field.applies = applies;
    all.push_back(std::move(field));
  }
}

void add_layout(Fields& all) {
  const Names stages = {"0", "1", "2", "3"};
  add(all, nullptr,
      {{"batch.global", "Global batch", 2, "", {"64", "128", "256", "512", "1024", "2048"}, "Sequences per step"},
       {"batch.micro", "Microbatch", 2, "1", {"1", "2", "4", "8"}, "Sequences in one pass through a rank"},
       {"batch.seq", "Sequence", 2, "", {"2048", "4096", "8192", "32768", "131072"}, "Tokens per sequence"},
       {"parallel.dp", "Data (dp)", 2, "1", kDegrees, "Ranks that take different sequences. GPUs = dp × tp × pp × cp"},
       {"parallel.tp", "Tensor (tp)", 2, "1", kDegrees, "Ranks that share each matrix"},
       {"parallel.pp", "Pipeline (pp)", 2, "1", kDegrees, "Ranks that take different layers"},
       {"parallel.cp", "Context (cp)", 2, "1", kDegrees, "Ranks that share each sequence"},
       {"parallel.zero", "ZeRO stage", 2, "0", stages, "1 shards optimizer state, 2 gradients too, 3 is FSDP"},
       {"recompute", "Recompute", 2, "none", {"none", "selective", "per_op", "full"}, "Activation checkpointing"}});
  const Names dispatchers = {"alltoall", "deepep", "hybridep"};
  add(all, has_experts,
      {{"parallel.ep", "Expert (ep)", 2, "1", kDegrees, "Ranks that take different experts"},
       {"moe.dispatcher", "Dispatcher", 2, "auto", dispatchers, "How tokens reach their experts"},
       {"moe.routing", "Routing", 2, "dropless", {"balanced", "dropless", "drop", "drop_and_pad"}}});
  add(all, has_pipeline,
      {{"pipeline.schedule", "Schedule", 2, "1f1b", schedule_names(), "The order of forward and backward passes"},
       {"pipeline.chunks", "Chunks", 2, "auto", {"1", "2", "4", "8"}, "Stages on each pipeline rank"},
       {"pipeline.split_spec", "Stage split", 2, "auto", {"balanced", "even"}, "A rule, or each stage's blocks"}});
  add(all, has_cp, {{"parallel.cp_comm", "Context exchange", 3, "auto", {"ring", "all_gather", "all_to_all"}}});
  add(all, has_tp,
      {flag("parallel.sequence_parallel", "Sequence parallel", "Shards activations between tensor-parallel layers")});
}

void add_rarer_keys(Fields& all) {
  add(all, is_wanted_for_experts,
      {{"parallel.etp", "Expert tp", 2, "tp", kDegrees, "Ranks that share each expert's matrices"},
       {"moe.imbalance", "Imbalance", 2, "1", {"1.1", "1.25", "1.5"}, "The busiest rank's tokens over the mean"},
       {"mtp", "MTP layers", 2, "0", {"0", "1"}, "Multi-token prediction"},
       flag("moe.overlap", "Overlap all-to-all", "Hides one microbatch's exchange behind another's compute")});
  const Names graphs = {"none", "layers", "full", "[attn, moe_router, moe_preprocess]"};
  add(all, is_wanted,
      {flag("compile", "torch.compile", "Fuses element-wise kernels"),
       {"cuda_graphs", "CUDA graphs", 2, "none", graphs, "What the host launches as one graph"},
       {"attention", "Attention", 2, "flash", {"flash", "fp8", "unfused"}},
       {"loss", "Loss", 2, "plain", {"plain", "fused", "chunked"}, "How the logits are held"},
       {"optimizer.kind", "Optimizer", 2, "adamw", {"adamw", "muon"}},
       {"optimizer.moments", "Moments", 2, "fp32", {"fp32", "bf16"}},
       {"parallel.offload", "Offload state", 2, "none", {"none", "optimizer", "parameters"}, "To the host's memory"},
       {"parallel.offload_activations", "Offload activations", 3, "false", {"true", "{layers: 4}"}},
       {"batch.documents", "Document length", 3, "a sequence", {}, "Of packed documents, in tokens"},
       {"framework.release", "Release", 2, "newest", {}, "The software's month, such as 2025-09"},
       {"cluster.device.power", "Power cap", 2, "none", {}, "Of one GPU, such as 500W"},
       {"lora.rank", "LoRA rank", 2, "none", {"8", "16", "64"}},
       {"measured.time", "Measured step", 3, "", {}, "Of your own run, such as 11.2s"},
       {"budget.tokens", "Tokens to train on", 3, "", {"300B", "2T", "15T"}}});
  add(all, is_wanted_when_quantized,
      {flag("framework.fp8_parameters", "fp8 weights", "Keep and gather weights in the quantised precision")});
  add(all, has_lora, {{"lora.base", "LoRA's base", 3, "unquantised", {"nf4"}, "nf4 is QLoRA"}});
  add(all, has_budget,
      {{"budget.failures", "Failures", 6, "none", {"{mtbf: 50000h, restart: 10min}"}, "The MTBF is of one GPU"}});
}

Fields training_fields() {
  Fields all = {
      {"model.preset", "Model", 3, "", bundled_names("models"), "A preset, or the path of a config.json"},
      cluster(3),
      {"framework.preset", "Framework", 4, "megatron-core", bundled_names("frameworks"),
       "Whose overlap, fusion and overheads to assume"},
      {"precision", "Precision", 2, "bf16", {"bf16", "fp8", "fp8-blockwise", "mxfp8", "nvfp4", "fp16", "fp32"}}};
  add_layout(all);
  add_rarer_keys(all);
  return all;
}

std::vector<FormField> reshard_fields() {
  const std::string meshes = "A shape (4, 2x4, dp=2,tp=4) or ranks (16-23)";
  const std::string placements = "One for each mesh axis: S0 shards dim 0, R replicates, P is a partial sum";
  return {{"shape", "Shape", 3, "", {}, "Such as [4096, 4096]"},
          {"dtype", "Type", 3, "float32", kTypes},
          {"src.mesh", "Source mesh", 3, "", {}, meshes},
          {"src.placements", "Source placements", 3, "", {}, placements},
          {"dst.mesh", "Destination mesh", 3, "", {}, meshes},
          {"dst.placements", "Destination placements", 3, "", {}, placements},
          {"mesh", "Mesh of both sides", 3, "", {}, meshes},
          cluster(3),
          {"strategy", "Strategy", 3, "auto", {"auto", "direct", "collectives", "paddle"}},
          {"max_scratch", "Scratch limit", 3, "a shard", {"1MiB", "64MiB", "1GiB"}, "The most extra memory on a rank"}};
}

std::vector<FormField> model_reshard_fields() {
  const Names layouts = {"hf", "fsdp2", "megatron", "vllm", "sglang"};
  return {{"model.preset", "Model", 3, "", bundled_names("models")},
          cluster(3),
          {"src.layout", "Source layout", 3, "", layouts},
          {"src.parallel", "Source degrees", 3, "", {}, "Such as {dp: 16}"},
          {"dst.layout", "Destination layout", 3, "", layouts},
          {"dst.parallel", "Destination degrees", 3, "", {}, "Such as {dp: 2, tp: 4}"},
          {"dst.ranks", "Destination ranks", 3, "from 0", {}, "Such as 16-23"},
          {"dst.dtype", "Destination type", 3, "", kTypes},
          {"strategy", "Strategy", 3, "auto", {"auto", "direct", "collectives", "paddle"}},
          {"max_scratch", "Scratch limit", 3, "a shard", {"1MiB", "64MiB", "1GiB"}, "The most extra memory on a rank"}};
}

}  // namespace

std::vector<FormField> form_fields(const std::string& kind) {
  if (kind == "train") return training_fields();
  if (kind == "reshard") return reshard_fields();
  if (kind == "model reshard") return model_reshard_fields();
  if (kind == "pipeline") {
    return {{"schedule", "Schedule", 4, "1f1b", schedule_names()},
            {"chunks", "Chunks", 2, "auto", {"1", "2", "4"}, "Stages on each rank"},
            {"stages", "Ranks", 2, "", kDegrees},
            {"microbatches", "Microbatches", 2, "", kDegrees},
            {"max_activations", "Most held", 2, "any", kDegrees, "Microbatches between forward and input gradient"},
            {"times.forward", "Forward", 3},
            {"times.transfer", "Transfer", 3, "0"},
            {"times.backward_input", "Input gradient", 3},
            {"times.backward_weight", "Weight gradient", 3}};
  }
  if (kind == "collective") {
    return {{"op",
             "Operation",
             3,
             "",
             {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce", "send_recv"}},
            cluster(3),
            {"bytes", "Size", 6, "", {"1MiB", "1GiB", "1KiB..4GiB"}, "One size, or a range"},
            {"ranks", "Ranks", 3, "", kDegrees},
            {"ranks_per_node", "Ranks on a node", 3, "all", {"1", "2", "4", "8"}}};
  }
  if (kind == "load")
    return {{"checkpoint", "Checkpoint", 6}, cluster(3), {"offload", "Stage on the host", 3, "", {}, "", true}};
  if (kind == "links") return {{"bytes", "Size", 3}, {"ranks", "Ranks", 3, "", kDegrees}, cluster(6)};
  return {{"kind", "Kind", 3, kind, {"train", "reshard", "pipeline", "collective", "flows", "load"}}, cluster(3)};
}

}  // namespace meshwright::gui
