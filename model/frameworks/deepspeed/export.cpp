#include <cmath>

#include "model/base/document.h"
#include "model/frameworks/common/handover.h"

namespace meshwright::exchange {
namespace {

void refuse_what_code_sets(Handover& layout) {
  const Parallelism& parallel = layout.job.parallel;
  layout.refuse_if(parallel.pp > 1, "parallel.pp", "stages are arguments of PipelineModule, not of the JSON");
  layout.refuse_if(parallel.cp > 1, "parallel.cp", "it has no ring attention");
  layout.refuse_if(parallel.ep > 1, "parallel.ep", "this form does not set up its expert layers");
  layout.refuse_if(parallel.tp > 1 && parallel.sequence_parallel, "parallel.sequence_parallel", "AutoTP has none");
  layout.refuse_if(parallel.shard > 0 && parallel.shard != parallel.dp, "parallel.shard", "it shards over all ranks");
  layout.refuse_if(parallel.offload != Offload::kNone && parallel.zero == 0, "parallel.offload",
                   "it needs zero 1 or more");
  layout.refuse_if(!layout.has_order(kUsualOrder), "parallel.order", "tp is innermost");
  layout.refuse_if(layout.job.quantized(), "precision", "it has no fp8");
  const Recompute& recompute = layout.job.recompute;
  layout.refuse_if(recompute.kind != Recompute::Kind::kNone && recompute.layers != 0, "recompute",
                   "the model's code turns it on, not the JSON; do that, and export with recompute=none");
}

Value zero_section(const TrainJob& job) {
  Value zero = Value::map({{"stage", job.parallel.zero}});
  if (job.parallel.zero > 0) zero.set("overlap_comm", job.framework.overlap_reduce);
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

}  // namespace

std::string write_deepspeed(Handover& layout) {
  refuse_what_code_sets(layout);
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
                             {"gradient_clipping", optimizer.clip},
                             {"zero_optimization", zero_section(job)}});
  if (job.precision == Precision::kBf16) config.set("bf16", Value::map({{"enabled", true}}));
  if (job.precision == Precision::kFp16) config.set("fp16", fp16_section(layout));
  if (job.precision == Precision::kBf16 && job.framework.fp32_gradients)
    config.set("data_types", Value::map({{"grad_accum_dtype", "fp32"}}));
  if (job.parallel.tp > 1) config.set("tensor_parallel", Value::map({{"autotp_size", job.parallel.tp}}));
  layout.notes.push_back(fmt::format("Launch it on {} GPUs. Your script gives the model{}, and sequences of {}.",
                                     job.parallel.ranks(), job.lora ? " with its LoRA adapter" : "", job.batch.seq));
  return to_json(config, true) + "\n";
}

}  // namespace meshwright::exchange
