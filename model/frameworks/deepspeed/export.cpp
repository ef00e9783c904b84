#include <algorithm>
#include <cmath>

#include "model/base/document.h"
#include "model/base/rounding.h"
#include "model/base/text.h"
#include "model/cluster/cluster.h"
#include "model/frameworks/common/targets.h"
#include "model/frameworks/deepspeed/stage3_keys.h"

namespace meshwright::exchange {
namespace {

/// Megatron's flags then give the degrees.
bool is_under_megatron(const TrainJob& job) { return job.framework.name == "megatron-deepspeed"; }

Value zero_section(const TrainJob& job) {
  Value zero = Value::map({{"stage", job.parallel.zero}});
  if (job.parallel.zero > 0) {
    zero.set("overlap_comm", job.framework.overlap_reduce);
    zero.set("reduce_bucket_size", std::max<std::int64_t>(1, job.framework.bucket_bytes / size_of(job.dtype())));
  }
  if (job.parallel.zero == 3 && job.framework.behaviour == "deepspeed") {
    for (const Stage3Key& key : kStage3Keys) zero.set(key.theirs, job.framework.*key.member);
  }
  const Value host = Value::map({{"device", "cpu"}, {"pin_memory", true}});
  if (job.parallel.offload != Offload::kNone) zero.set("offload_optimizer", host);
  if (job.parallel.offload == Offload::kParameters) zero.set("offload_param", host);
  return zero;
}

Value fp16_section(Handover& layout) {
  const Optimizer& optimizer = layout.job.optimizer;
  if (optimizer.loss_scale_interval == 0) return Value::map({{"enabled", true}, {"loss_scale", optimizer.loss_scale}});
  const double power = std::log2(optimizer.loss_scale);
  layout.refuse_if(power != std::round(power), "optimizer.loss_scale", "a scale that changes starts at a power of two");
  return Value::map({{"enabled", true},
                     {"loss_scale", 0},
                     {"initial_scale_power", std::llround(power)},
                     {"loss_scale_window", optimizer.loss_scale_interval}});
}

void check_job(Handover& layout) {
  const TrainJob& job = layout.job;
  layout.refuse_if(job.quantized(), "precision", "it has no fp8");
  layout.refuse_if(job.optimizer.kind != Optimizer::Kind::kAdamW, "optimizer.kind", "this form has AdamW");
  layout.refuse_if(job.optimizer.moments != DType::kFloat32, "optimizer.moments", "this form has float32");
  layout.refuse_if(job.cuda_graphs.any(), "cuda_graphs", "it has none for training");
  if (job.framework.allocator == "expandable")
    layout.notes.emplace_back("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
}

Value config_of(Handover& layout, double clip) {
  check_job(layout);
  const TrainJob& job = layout.job;
  const Optimizer& optimizer = job.optimizer;
  const Value adam = Value::map({{"lr", optimizer.lr},
                                 {"betas", Value::list(std::array{optimizer.beta1, optimizer.beta2})},
                                 {"eps", optimizer.epsilon},
                                 {"weight_decay", optimizer.weight_decay}});
  Value config = Value::map({{"train_batch_size", job.batch.global},
                             {"train_micro_batch_size_per_gpu", job.batch.micro},
                             {"gradient_accumulation_steps", job.microbatches()},
                             {"optimizer", Value::map({{"type", "AdamW"}, {"params", adam}})},
                             {"gradient_clipping", clip},
                             {"zero_optimization", zero_section(job)}});
  if (job.precision == Precision::kBf16) config.set("bf16", Value::map({{"enabled", true}}));
  if (job.precision == Precision::kFp16) config.set("fp16", fp16_section(layout));
  if (job.precision == Precision::kBf16 && job.framework.fp32_gradients && job.parallel.zero > 0)
    config.set("data_types", Value::map({{"grad_accum_dtype", "fp32"}}));
  if (job.parallel.tp > 1 && !is_under_megatron(job)) {
    // It checks that product against all ranks before AutoTP has formed its groups.
    config.erase("train_batch_size");
    config.set("tensor_parallel", Value::map({{"autotp_size", job.parallel.tp}}));
  }
  return config;
}

/// What the JSON file has no key for.
void note_script(Handover& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.notes.push_back(fmt::format("Launch it on {} GPUs. Your script gives the model, and sequences of {}.",
                                     parallel.ranks(), job.batch.seq));
  if (is_under_megatron(job) && parallel.ranks() > parallel.dp) {
    layout.notes.push_back(
        fmt::format("Give Megatron-DeepSpeed --tensor-model-parallel-size {} --pipeline-model-parallel-size {}.",
                    parallel.tp, parallel.pp));
  }
  if (layout.recomputes()) {
    layout.notes.push_back(
        fmt::format("The prediction recomputes {}: turn that on in the model, as gradient_checkpointing_enable() does.",
                    job.recompute.layers ? fmt::format("the first {} blocks", *job.recompute.layers)
                                         : fmt::format("as `{}`", name_of(job.recompute.kind))));
  }
  if (job.lora)
    layout.notes.emplace_back("Your script adds the LoRA adapter; --to accelerate writes a whole command for that.");
  if (job.compile) layout.notes.emplace_back("The prediction has the model under torch.compile.");
  if (job.loss != LossKind::kPlain)
    layout.notes.push_back(fmt::format("The prediction has a {} loss, which your script computes.", name_of(job.loss)));
  if (parallel.offload_activations)
    layout.notes.emplace_back("The prediction offloads activations, which your script must do.");
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::vector<std::string> lora_flags(Handover& layout, const Lora& lora) {
  layout.refuse_if(lora.alpha != std::round(lora.alpha), "lora.alpha", "it takes whole numbers");
  layout.refuse_if(!lora.adapter.empty(), "lora.adapter",
                   "give the adapter's folder as the model, and export with rank and targets");
  std::vector<std::string> targets;
  for (const std::string& target : lora.targets) targets.push_back(shell_word(target));
  std::vector<std::string> flags = {"--use_peft", fmt::format("--lora_r {}", lora.rank),
                                    fmt::format("--lora_alpha {:.0f}", lora.alpha), "--lora_dropout 0",
                                    "--lora_target_modules " + join(targets, " ")};
  if (lora.rank_stabilized) flags.emplace_back("--use_rslora");
  if (lora.four_bit_base) flags.emplace_back("--load_in_4bit --use_bnb_nested_quant --bnb_4bit_quant_storage bfloat16");
  return flags;
}

/// transformers' Trainer insists that its own arguments agree with the JSON file.
std::vector<std::string> trainer_flags(Handover& layout, double clip) {
  const TrainJob& job = layout.job;
  const Optimizer& optimizer = job.optimizer;
  const bool half = job.precision == Precision::kFp16, wide = job.precision == Precision::kFp32;
  std::vector<std::string> flags = {fmt::format("--per_device_train_batch_size {}", job.batch.micro),
                                    fmt::format("--gradient_accumulation_steps {}", job.microbatches()),
                                    fmt::format("--max_length {}", job.batch.seq),
                                    fmt::format("--max_steps {}", layout.steps("--max_steps")),
                                    fmt::format("--dtype {} --bf16 {} --fp16 {}",
                                                wide   ? "float32"
                                                : half ? "float16"
                                                       : "bfloat16",
                                                !wide && !half, half),
                                    fmt::format("--attn_implementation {}", job.flash_attention ? "sdpa" : "eager"),
                                    fmt::format("--gradient_checkpointing {}", layout.recomputes()),
                                    fmt::format("--learning_rate {} --adam_beta1 {} --adam_beta2 {} --adam_epsilon {}",
                                                optimizer.lr, optimizer.beta1, optimizer.beta2, optimizer.epsilon),
                                    fmt::format("--weight_decay {} --max_grad_norm {}", optimizer.weight_decay, clip)};
  if (job.compile) flags.emplace_back("--torch_compile");
  if (job.parallel.offload_activations) flags.emplace_back("--activation_offloading");
  if (job.loss == LossKind::kPlain)
    layout.notes.emplace_back(
        "TRL computes its loss in chunks, and so needs less memory than predicted; loss=chunked comes nearer.");
  if (job.loss == LossKind::kFused) flags.emplace_back("--use_liger_kernel");
  if (!job.lora) return flags;
  for (std::string& flag : lora_flags(layout, *job.lora)) flags.push_back(std::move(flag));
  return flags;
}

}  // namespace

void limit_deepspeed(Limits& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(parallel.pp > 1 && !is_under_megatron(job), "parallel.pp",
                   "stages are arguments of PipelineModule, not of the JSON");
  layout.refuse_if(parallel.pp > 1 && parallel.zero > 1, "parallel.zero, parallel.pp", "its pipelines take 0 and 1");
  layout.refuse_if(parallel.cp > 1, "parallel.cp", "the model's code sets Ulysses up, not the JSON");
  layout.refuse_if(parallel.ep > 1, "parallel.ep", "this form does not set up its expert layers");
  layout.refuse_if(parallel.tp > 1 && parallel.sequence_parallel, "parallel.sequence_parallel", "AutoTP has none");
  layout.avoid_if(parallel.tp > 1 && !is_under_megatron(job), "parallel.tp",
                  "AutoTP leaves the embedding and the head whole, which takes more than predicted");
  layout.refuse_if(parallel.shard > 0 && parallel.shard != parallel.dp, "parallel.shard", "it shards over all ranks");
  layout.refuse_if(parallel.offload != Offload::kNone && parallel.zero == 0, "parallel.offload, parallel.zero",
                   "it needs ZeRO 1 or more");
  layout.avoid_if(parallel.zero == 0 && job.precision == Precision::kBf16 && job.framework.fp32_gradients,
                  "parallel.zero", "at stage 0 it sums gradients in bf16, where the prediction has float32");
  layout.refuse_if(!layout.has_order(kUsualOrder), "parallel.order", "tp is innermost");
}

std::string write_deepspeed(Handover& layout) {
  const Value config = config_of(layout, layout.clip());
  note_script(layout);
  return to_json(config, true) + "\n";
}

void limit_accelerate(Limits& layout) {
  limit_deepspeed(layout);
  const TrainJob& job = layout.job;
  layout.refuse_if(job.parallel.tp > 1, "parallel.tp", "this form has data parallelism alone");
  layout.refuse_if(job.parallel.pp > 1 && is_under_megatron(job), "parallel.pp",
                   "this form has data parallelism alone");
  layout.refuse_if(layout.recomputes() && (job.recompute.kind != Recompute::Kind::kFull || job.recompute.layers),
                   "recompute", "transformers checkpoints every block or none");
}

std::string write_accelerate(Handover& layout) {
  layout.refuse_if(!layout.job.network->is_language_model(), "model", "it takes a model of transformers");
  layout.refuse_if(layout.job.mtp > 0, "mtp", "transformers trains no such layers");
  const double clip = layout.clip();
  const std::int64_t ranks = layout.job.parallel.ranks(), nodes = divide_up(ranks, layout.cluster.devices_per_node);
  layout.refuse_if(ranks % nodes != 0, "gpus", "it starts as many ranks on each node");
  const std::string meeting = nodes == 1 ? ""
                                         : " --machine_rank \"${NODE_RANK:?}\" \\\n  --main_process_ip "
                                           "\"${MASTER_ADDR:?}\" --main_process_port \"${MASTER_PORT:-29500}\"";
  layout.notes.emplace_back(
      "Give the script --model_name_or_path, --dataset_name and --output_dir; it passes them on.");
  layout.notes.push_back(fmt::format("The prediction has {} tokens in every sequence; --packing fills shorter ones.",
                                     layout.job.batch.seq));
  const Value config = config_of(layout, clip);
  return fmt::format(
      "#!/bin/sh\n# Run it on each node.\nconfig=$(mktemp)\ntrap 'rm -f \"$config\"' EXIT\ncat >\"$config\" "
      "<<'EOF'\n{}\nEOF\n"
      "accelerate launch{} --num_processes {} --num_machines {}{} \\\n  -m trl.scripts.sft \\\n  --deepspeed "
      "\"$config\" \\\n  {} \\\n  \"$@\"\n",
      to_json(config, true), ranks > 1 ? " --multi_gpu" : "", ranks, nodes, meeting,
      join(trainer_flags(layout, clip), " \\\n  "));
}

}  // namespace meshwright::exchange
