#include "model/frameworks/common/targets.h"
#include "model/nn/modules/moe.h"

// What validate_args and TransformerConfig insist on.
namespace meshwright::exchange {
namespace {

void limit_degrees(Limits& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(parallel.cp > 1 && job.batch.seq % (2 * std::int64_t{parallel.cp}) != 0, "parallel.cp",
                   "the sequence must be a multiple of twice this");
  layout.refuse_if(parallel.sequence_parallel && job.batch.seq / parallel.cp % parallel.tp != 0,
                   "parallel.sequence_parallel", "tp must divide a rank's part of the sequence");
  layout.refuse_if(!layout.has_order(kUsualOrder) &&
                       !layout.has_order({Axis::kTensor, Axis::kContext, Axis::kPipeline, Axis::kData}),
                   "parallel.order", "it has tp-cp-dp-pp and tp-cp-pp-dp");
  if (parallel.pp == 1) return;
  if (layout.schedule != "1f1b" && layout.schedule != "interleaved")
    layout.refuse_if(true, "pipeline.schedule", fmt::format("it runs 1f1b and interleaved, not {}", layout.schedule));
  layout.refuse_if(layout.chunks > 1 && job.microbatches() % parallel.pp != 0,
                   "pipeline.chunks, parallel.pp, batch.micro",
                   "its rounds are ours only if pp divides the microbatches");
}

void limit_state(Limits& layout) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(parallel.zero >= 2 && parallel.pp > 1, "parallel.zero, parallel.pp",
                   "with a pipeline it shards the optimizer alone, as ZeRO 1");
  layout.refuse_if(parallel.zero >= 2 && job.optimizer.kind == Optimizer::Kind::kMuon, "parallel.zero",
                   "Megatron-FSDP has no Muon");
  const bool narrow = job.quantized() && job.framework.fp8_parameters;
  layout.refuse_if(parallel.zero == 0 && (narrow || job.optimizer.moments != DType::kFloat32), "parallel.zero",
                   "fp8 parameters and 16-bit moments need its distributed optimizer, which is ZeRO 1");
  if (parallel.offload == Offload::kNone) return;
  layout.refuse_if(parallel.zero != 1, "parallel.offload", "it offloads the optimizer, at ZeRO 1");
  layout.refuse_if(narrow, "parallel.offload", "it does not go with fp8 parameters");
}

void limit_recomputation(Limits& layout) {
  const TrainJob& job = layout.job;
  const bool full = job.recompute.kind == Recompute::Kind::kFull && layout.recomputes();
  layout.refuse_if(job.recompute.kind == Recompute::Kind::kPerOp, "recompute", "it recomputes layers or modules");
  layout.refuse_if(full && job.cuda_graphs.any() && !job.cuda_graphs.full, "recompute",
                   "whole layers cannot be recomputed inside CUDA graphs of layers");
  if (job.parallel.offload_activations.layers == 0) return;
  layout.refuse_if(job.parallel.pp > 1, "parallel.pp", "it offloads whole layers' activations only without a pipeline");
  layout.refuse_if(layout.recomputes(), "recompute", "it does not go with offloading whole layers' activations");
}

void limit_experts(Limits& layout, const nn::Moe& experts) {
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  layout.refuse_if(parallel.tp > 1 && !parallel.sequence_parallel, "parallel.sequence_parallel, parallel.tp",
                   "experts with tensor parallelism need it");
  layout.refuse_if(experts.config.expert.bias && parallel.expert_tp() > 1,
                   parallel.etp > 0 ? "parallel.etp" : "parallel.ep",
                   "tensor parallelism cannot shard experts that have biases");
  if (!job.moe.overlap) return;
  layout.refuse_if(parallel.ep == 1, "parallel.ep", "moe.overlap needs expert parallelism");
  layout.refuse_if(parallel.pp > 1 && layout.chunks == 1, "pipeline.chunks", "moe.overlap needs several in a pipeline");
  layout.refuse_if((job.recompute.kind == Recompute::Kind::kFull && layout.recomputes()) ||
                       job.recompute.modules.has(BlockPart::kMoe),
                   "recompute", "moe.overlap does not go with recomputing whole MoE layers");
}

}  // namespace

void limit_megatron(Limits& layout) {
  limit_degrees(layout);
  limit_state(layout);
  limit_recomputation(layout);
  if (const auto* experts = layout.job.network->find<nn::Moe>()) limit_experts(layout, *experts);
}

}  // namespace meshwright::exchange
