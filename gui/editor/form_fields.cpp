#include "gui/editor/form_fields.h"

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

std::vector<FormField> training_fields() {
  return {
      {"model.preset", "Model", 3, "", bundled_names("models"), "A preset, or the path of a config.json"},
      cluster(3),
      {"batch.global", "Global batch", 2, "", {"64", "128", "256", "512", "1024", "2048"}, "Sequences in a step"},
      {"batch.micro", "Microbatch", 2, "1", {"1", "2", "4", "8"}, "Sequences in one pass through a rank"},
      {"batch.seq", "Sequence", 2, "", {"2048", "4096", "8192", "32768", "131072"}, "Tokens in a sequence"},
      {"parallel.dp", "Data (dp)", 2, "1", kDegrees, "Ranks that take different sequences. GPUs = dp × tp × pp × cp"},
      {"parallel.tp", "Tensor (tp)", 2, "1", kDegrees, "Ranks that share each matrix"},
      {"parallel.pp", "Pipeline (pp)", 2, "1", kDegrees, "Ranks that take different layers"},
      {"parallel.cp", "Context (cp)", 2, "1", kDegrees, "Ranks that share each sequence"},
      {"parallel.ep", "Expert (ep)", 2, "1", kDegrees, "Ranks that take different experts"},
      {"parallel.zero",
       "ZeRO stage",
       2,
       "0",
       {"0", "1", "2", "3"},
       "1 shards optimizer state, 2 gradients too, 3 parameters too (FSDP)"},
      {"pipeline.schedule", "Schedule", 4, "1f1b", schedule_names(), "The order of forward and backward passes"},
      {"pipeline.chunks", "Chunks", 2, "auto", {"1", "2", "4", "8"}, "Stages on each pipeline rank"},
      {"pipeline.split_spec",
       "Stage split",
       6,
       "as the framework does",
       {"balanced", "even"},
       "A rule, or each stage's count of blocks"},
      {"framework.preset", "Framework", 4, "megatron-core", bundled_names("frameworks"),
       "Whose overlap, fusion and overheads to assume"},
      {"precision", "Precision", 2, "bf16", {"bf16", "fp8", "fp8-blockwise", "mxfp8", "nvfp4", "fp16", "fp32"}},
      {"framework.release", "Release", 2, "newest", {}, "The software's month, such as 2025-09"},
      {"attention", "Attention", 2, "flash", {"flash", "fp8", "unfused"}},
      {"cuda_graphs",
       "CUDA graphs",
       2,
       "none",
       {"none", "layers", "full", "[attn, moe_router, moe_preprocess]"},
       "What the host launches as one graph"},
      {"cluster.device.power", "Power cap", 2, "none", {}, "Of one GPU, such as 500W"},
      {"compile", "Compile", 2, "", {}, "torch.compile", true},
      {"framework.fp8_parameters",
       "fp8 weights",
       2,
       "",
       {},
       "Keep and gather weights in the quantised precision",
       true},
      {"recompute", "Recompute", 3, "none", {"none", "selective", "full"}, "Activation checkpointing"},
      {"parallel.sequence_parallel",
       "Sequence parallel",
       3,
       "",
       {},
       "Cuts the activations between tensor-parallel layers",
       true}};
}

std::vector<FormField> reshard_fields() {
  const std::string meshes = "A shape (4, 2x4, dp=2,tp=4) or ranks (16-23)";
  const std::string placements = "One for each mesh axis: S0 cuts dim 0, R replicates, P is a partial sum";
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
  const Names layouts = {"hf", "fsdp2", "megatron", "vllm"};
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
