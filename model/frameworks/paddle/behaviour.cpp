#include "model/frameworks/common/behaviours.h"
#include "model/frameworks/paddle/group_sharded.h"
#include "model/training/state/flat_buckets.h"

// PaddlePaddle 3.3 shards in two ways. `parallelize` reduce-scatters and all-gathers, as the planner's default does.
// `group_sharded_parallel`, the one that can offload, gives each parameter an owner below stage 3.
namespace meshwright::training {
namespace {

class GroupShardedStep final : public FlatStep {
 public:
  using FlatStep::FlatStep;

 private:
  /// Ranks share a program, so the buckets take turns to have each owner, and every rank keeps the mean share.
  std::int32_t owner_of(const Bucket& bucket) const {
    return static_cast<std::int32_t>(&bucket - rank_.state.buckets.data()) % bucket.process_groups.shards.size;
  }

  /// Stage 3 all-reduces the whole gradient, and keeps a slice.
  OpIndex scatter(const Bucket& bucket, Address whole, Lane lane) override {
    Chain chain(bucket, lane);
    const ProcessGroup& process_group = bucket.process_groups.shards;
    if (process_group && bucket.zero_stage < 3) {
      chain.add(Collective{.kind = CollectiveKind::kReduce,
                           .group = process_group.group,
                           .from = whole,
                           .to = whole,
                           .count = bucket.elements,
                           .dtype = bucket.gradient_dtype,
                           .root = owner_of(bucket)});
    } else {
      chain.all_reduce(process_group, whole, bucket.elements, bucket.gradient_dtype);
    }
    return add_to_shard(bucket, shard_within(whole, bucket, bucket.gradient_dtype, rank_.program), chain);
  }

  OpIndex regather(const Bucket& bucket, Lane lane) override {
    Chain chain(bucket, lane);
    chain.add(Collective{.kind = CollectiveKind::kBroadcast,
                         .group = bucket.process_groups.shards.group,
                         .from = {bucket.weights},
                         .to = {bucket.weights},
                         .count = bucket.elements,
                         .dtype = bucket.dtype,
                         .root = owner_of(bucket)});
    return chain.last();
  }
};

class Paddle final : public Behaviour {
 public:
  /// The level `os` runs as `os_g`. Reductions and broadcasts hold the compute stream.
  void adapt(TrainJob& job) const override {
    if (!is_group_sharded(job)) return;
    job.parallel.zero = std::max(job.parallel.zero, 2);
    job.framework.overlap_reduce = job.framework.overlap_gather = false;
  }
  bool is_runnable(const TrainJob& job) const override { return !is_group_sharded(job); }
  std::unique_ptr<StepHooks> open_step(RankState& rank) const override {
    if (!is_group_sharded(rank.step_context.job)) return Behaviour::open_step(rank);
    return std::make_unique<GroupShardedStep>(rank);
  }
};

}  // namespace

const Behaviour& paddle_behaviour() {
  static const Paddle behaviour;
  return behaviour;
}

}  // namespace meshwright::training
