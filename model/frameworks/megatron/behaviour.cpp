#include "model/frameworks/common/behaviours.h"
#include "model/training/state/flat_buckets.h"

// Megatron Core's DistributedDataParallel and its distributed optimiser are flat buckets, as the planner's default is.
// Stages 2 and 3 are Megatron-FSDP, which also gathers and reduces in place.
namespace meshwright::training {
namespace {

class MegatronStep final : public FlatStep {
 public:
  using FlatStep::FlatStep;

 private:
  /// MXFP8's scales run along rows and along columns, so its weights are gathered in 16 bits, and quantised after.
  OpIndex regather(const Bucket& bucket, OnStream on) override {
    const DType wide = step_context_.job.dtype();
    if (step_context_.job.precision != Precision::kMxFp8 || bucket.dtype == wide) return FlatStep::regather(bucket, on);
    Program& program = rank_.program;
    Chain chain(bucket, on);
    const Address whole = on.list.temporary("gathered", bucket.elements * size_of(wide), BufferKind::kParameter);
    const Address own = shard_within(whole, bucket, wide, program);
    chain.add(plain_copy(weight_shard(bucket, program), own, bucket.shard(), bucket.dtype, wide));
    chain.collective(CollectiveKind::kAllGather, bucket.process_groups.shards, own, whole, bucket.elements, wide);
    chain.add(plain_copy(whole, {bucket.weights}, bucket.elements, wide, bucket.dtype));
    return chain.last();
  }
};

class Megatron final : public Behaviour {
 public:
  void adapt(TrainJob& job) const override {
    if (job.parallel.ep == 1) job.moe.dispatcher = MoeOptions::Dispatcher::kAllToAll;  // the others need peers
    // These two run with several connections to the device, which then starts kernels in any order.
    if (job.parallel.zero >= 2 || job.moe.overlap) job.framework.runtime.launch_order = false;
  }

  /// Megatron-FSDP releases the weights of its units alone, which are the blocks. The embedding and the head are
  /// gathered once a step, and stay.
  void describe(const StepContext& step_context, Bucket& bucket) const override {
    const Layer& layer = step_context.network().layers[bucket.layer];
    const bool is_unit = layer.is_transformer_block() || layer.kind == Layer::Kind::kOpaque;
    if (bucket.zero_stage == 3 && !is_unit && is_trained(bucket.store) &&
        step_context.job.parallel.offload == Offload::kNone)
      bucket.zero_stage = 2;
  }
  std::unique_ptr<StepHooks> open_step(RankState& rank) const override { return std::make_unique<MegatronStep>(rank); }
};

}  // namespace

const Behaviour& megatron_behaviour() {
  static const Megatron behaviour;
  return behaviour;
}

}  // namespace meshwright::training
