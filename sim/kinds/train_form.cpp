#include "sim/kinds/train_form.h"

#include "model/base/bundled.h"
#include "model/nn/network.h"
#include "model/pipeline/schedule.h"

namespace meshwright {
namespace {

using Names = std::vector<std::string>;
using enum FormField::Use;

FormField::Use usual_if(bool applies) { return applies ? kUsual : kIdle; }
FormField::Use rare_if(bool applies) { return applies ? kRare : kIdle; }

/// A list of choices for a search counts too.
bool is_above_one(const Value& degree) { return degree.is_list() || degree.number() > 1; }

/// A list or a map needs a row of its own.
int columns_for(const Value& value, int usual) { return value.size() > 0 ? kFormColumns : usual; }

bool has_experts(const Value& job) {
  try {
    return read_network(Field(job["model"], "model")).experts() > 0;
  } catch (const InputError&) {
    return job["parallel"].contains("ep");  // planning reports the error
  }
}

bool is_quantized(const Value& job) {
  const std::string& precision = job["precision"].text();
  return precision.find("fp8") != std::string::npos || precision == "nvfp4";
}

void add_layout(Form& all, const Value& job, bool is_moe) {
  const Value& parallel = job["parallel"];
  const Names degrees = usual_degrees(), stages = {"0", "1", "2", "3"};
  add_fields(
      all, kUsual,
      {{"batch.global", "Global batch", 2, "", {"64", "128", "256", "512", "1024", "2048"}, "Sequences per step"},
       {"batch.micro", "Microbatch", 2, "1", {"1", "2", "4", "8"}, "Sequences in one pass through a rank"},
       {"batch.seq", "Sequence", 2, "", {"2048", "4096", "8192", "32768", "131072"}, "Tokens per sequence"}});
  add_fields(all, kRare,
             {{"batch.documents", "Document length", 3, "a sequence", {}, "The mean of packed documents, in tokens"},
              {"gpus", "GPUs", 3, "dp × tp × pp × cp", {}, "The world size. Without dp, that is inferred"}});
  add_fields(
      all, kUsual,
      {{"parallel.dp", "Data (dp)", 2, "1", degrees, "Ranks that take different sequences. GPUs = dp × tp × pp × cp"},
       {"parallel.tp", "Tensor (tp)", 2, "1", degrees, "Ranks that share each matrix"},
       {"parallel.pp", "Pipeline (pp)", 2, "1", degrees, "Ranks that take different layers"},
       {"parallel.cp", "Context (cp)", 2, "1", degrees, "Ranks that share each sequence"},
       {"parallel.zero", "ZeRO stage", 2, "0", stages, "1 shards optimizer state, 2 gradients too, 3 is FSDP"}},
      "Parallelism");
  add_fields(all, usual_if(is_moe),
             {{"parallel.ep", "Expert (ep)", 2, "1", degrees, "Ranks that take different experts"}});
  add_fields(all, rare_if(parallel.contains("zero")),
             {{"parallel.shard", "Shard over", 2, "dp × cp", degrees,
               "HSDP: shard over this many ranks, and replicate over the rest"}});
  add_fields(
      all, usual_if(is_above_one(parallel["pp"]) || job.contains("pipeline")),
      {{"pipeline.schedule", "Schedule", 3, "1f1b", schedule_names(), "The order of forward and backward passes"},
       {"pipeline.chunks", "Chunks", 1, "auto", {}, "Virtual stages on each pipeline rank"},
       {"pipeline.split_spec",
        "Stage split",
        columns_for(job["pipeline"]["split_spec"], 2),
        "auto",
        {"balanced", "even"},
        "A rule, or each stage's blocks"}});
  add_fields(all, usual_if(is_above_one(parallel["cp"])),
             {{"parallel.cp_comm",
               "Context exchange",
               3,
               "auto",
               {"ring", "all_gather", "all_to_all"},
               "all_to_all is Ulysses"}});
  add_fields(all, usual_if(is_above_one(parallel["tp"])),
             {flag_field("parallel.sequence_parallel", "Sequence parallel",
                         "Shards activations between tensor-parallel layers")});
}

void add_experts(Form& all, bool applies) {
  add_fields(all, usual_if(applies),
             {{"moe.dispatcher",
               "Dispatcher",
               3,
               "auto",
               {"alltoall", "deepep", "hybridep"},
               "How tokens reach their experts"},
              {"moe.routing", "Routing", 3, "dropless", {"balanced", "dropless", "drop", "drop_and_pad"}}},
             "Mixture of experts");
  add_fields(
      all, rare_if(applies),
      {{"parallel.etp", "Expert tp", 2, "auto", usual_degrees(), "Ranks that share each expert's matrices"},
       {"moe.imbalance", "Imbalance", 2, "1", {"1.1", "1.25", "1.5"}, "The fullest rank's tokens over the mean"},
       {"moe.capacity", "Capacity", 2, "auto", {"1", "1.25", "2"}, "The tokens that an expert keeps, over the mean"},
       {"moe.kernels", "Expert kernels", 3, "grouped", {"sequential", "grouped", "fused"}},
       {"mtp", "MTP layers", 3, "0", {"0", "1"}, "Multi-token prediction"},
       flag_field("moe.overlap", "Overlap all-to-all", "Hides one microbatch's exchange behind another's compute")});
}

void add_memory(Form& all, const Value& job) {
  const Names recompute = {"none", "selective", "per_op", "full", "{layers: 4}", "{modules: [layernorm, mlp]}"};
  add_fields(
      all, kUsual,
      {{"recompute", "Recompute", columns_for(job["recompute"], 3), "none", recompute, "Activation checkpointing"}},
      "Memory");
  add_fields(
      all, kRare,
      {{"loss", "Loss", 2, "plain", {"plain", "fused", "chunked"}, "How the logits are held"},
       {"parallel.offload", "Offload state", 3, "false", {"false", "optimizer", "parameters"}, "To the host's memory"},
       {"parallel.offload_activations", "Offload activations", 3, "false", {"true", "{layers: 4}"}},
       {"optimizer.kind", "Optimizer", 2, "adamw", {"adamw", "muon"}},
       {"optimizer.moments", "Moments", 2, "fp32", {"fp32", "bf16"}},
       {"lora.rank", "LoRA rank", 2, "none", {"8", "16", "64"}}});
  add_fields(all, usual_if(job.contains("lora")),
             {{"lora.base", "LoRA's base", 3, "unquantised", {"nf4"}, "nf4 is QLoRA"}});
}

void add_software(Form& all, const Value& job) {
  const Names graphs = {"none", "layers", "full", "[attn, moe_router, moe_preprocess]"}, either = {"true", "false"};
  add_fields(all, kRare,
             {{"attention", "Attention", 2, "flash", {"flash", "fp8", "unfused"}},
              {"cuda_graphs", "CUDA graphs", 2, "none", graphs, "What the host launches as one graph"},
              {"framework.release", "Release", 2, "newest", {}, "The software's month, such as 2025-09"},
              {"framework.allocator",
               "Allocator",
               3,
               "auto",
               {"exact", "caching", "expandable"},
               "How PyTorch reserves memory"},
              {"framework.fp32_gradients", "fp32 gradients", 3, "auto", either}},
             "Software and hardware");
  add_fields(all, rare_if(is_quantized(job)),
             {{"framework.fp8_parameters", "fp8 weights", 3, "auto", either,
               "Keep and gather weights in the quantised precision"}});
  add_fields(
      all, rare_if(is_above_one(job["parallel"]["tp"])),
      {{"framework.overlap_tensor", "Overlap tp", 3, "auto", either, "Hides tensor-parallel traffic behind matmuls"}});
  add_fields(all, kRare,
             {{"cluster.device.power", "Power cap", 3, "none", {}, "Of one GPU, such as 500W"},
              flag_field("compile", "torch.compile", "Fuses element-wise kernels")});
}

void add_budget(Form& all, const Value& job) {
  add_fields(all, kRare, {{"budget.tokens", "Tokens in all", 2, "", {"300B", "2T", "15T"}, "Adds days and cost"}},
             "The whole run");
  add_fields(all, usual_if(job.contains("budget")),
             {{"budget.gpu_hour_price", "GPU-hour price", 2},
              {"budget.failures.mtbf",
               "GPU's MTBF",
               2,
               "never fails",
               {"20000h", "50000h"},
               "One GPU's mean time between failures"}});
  add_fields(all, usual_if(job["budget"].contains("failures")),
             {{"budget.failures.restart",
               "Restart",
               2,
               "",
               {"5min", "10min", "30min"},
               "From a failure until the job starts to load"}});
  add_fields(all, kRare,
             {{"measured.time", "Measured step", 3, "", {}, "Of your own run, such as 11.2s"},
              {"measured.peak", "Measured memory", 3, "", {}, "The most that a GPU reserved, such as 61GiB"}});
}

}  // namespace

Form training_form(const Value& job) {
  Form all = {
      {"model.preset", "Model", 3, "", bundled_names("models"), "A preset, or the path of a config.json"},
      cluster_field(3),
      {"framework.preset", "Framework", 3, "megatron-core", bundled_names("frameworks"),
       "Whose behaviour the plan follows: a preset, or a calibrated profile"},
      {"precision", "Precision", 3, "bf16", {"bf16", "fp8", "fp8-blockwise", "mxfp8", "nvfp4", "fp16", "fp32"}}};
  const bool is_moe = has_experts(job);
  add_layout(all, job, is_moe);
  add_experts(all, is_moe);
  add_memory(all, job);
  add_software(all, job);
  add_budget(all, job);
  return all;
}

}  // namespace meshwright
