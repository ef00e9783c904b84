#include "model/frameworks/common/behaviours.h"
#include "model/frameworks/common/held_elements.h"
#include "model/frameworks/paddle/group_sharded.h"
#include "model/training/state/flat_buckets.h"

// PaddlePaddle 3.3 shards in two ways. `parallelize` reduce-scatters and all-gathers, as the planner's default does.
// `group_sharded_parallel`, the one that can offload, gives each parameter an owner below stage 3.
// tests/interop/paddle_training.py holds its bytes against the real step.
namespace meshwright::training {
namespace {

/// Stage 3's hooks gather more than the layers read.
class GroupShardedPass final : public FlatPass {
 public:
  using FlatPass::FlatPass;

  void before(std::size_t index) override {
    const Visit& visit = visits_[index];
    const std::vector<HeldTensor>& tensors = rank_.state.code[visit.layer]->tensors;
    if (visit.pass == Pass::kInput && !tensors.empty()) {
      const Bucket& bucket = rank_.bucket_of(visit, static_cast<std::int32_t>(tensors.back().store));
      if (rank_.stages.recompute[visit.layer] == Recompute::Kind::kFull) {
        // The recomputation gathers and releases each weight by itself, and wastes the prefetch of the last.
        gather_unread(bucket, bucket.elements);
        gather_unread(bucket, held_elements(tensors.back()));
      } else if (rank_.stores_at(visit, Port::Kind::kWeights).empty() && is_trained(bucket.store)) {
        gather_unread(bucket, bucket.elements);  // an embedding
      }
    }
    FlatPass::before(index);
  }

 private:
  void gather_unread(Bucket bucket, std::int64_t count) {
    if (bucket.zero_stage < 3) return;
    bucket.elements = round_up(count, bucket.process_groups.shards.size);
    const Address whole = list_.temporary("gathered", bucket.whole_bytes(), BufferKind::kParameter);
    list_.join({gather_weights(bucket, whole, {list_, kGatherStream, list_.last_compute()})});
  }
};

class GroupShardedStep final : public FlatStep {
 public:
  using FlatStep::FlatStep;

  std::unique_ptr<PassHooks> open_pass(const StagePass& pass, std::vector<Visit>& visits, OpList& list) override {
    return std::make_unique<GroupShardedPass>(*this, pass, visits, list);
  }

 private:
  /// Ranks share a program, so the buckets take turns to have each owner, and every rank keeps the mean share.
  std::int32_t owner_of(const Bucket& bucket) const {
    return static_cast<std::int32_t>(&bucket - rank_.state.buckets.data()) % bucket.process_groups.shards.size;
  }

  /// Stage 3 all-reduces the whole gradient, and keeps a slice.
  OpIndex scatter(const Bucket& bucket, Address whole, OnStream on) override {
    Chain chain(bucket, on);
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

  OpIndex regather(const Bucket& bucket, OnStream on) override {
    Chain chain(bucket, on);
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
  /// The level `os` runs as `os_g`. Reductions and broadcasts hold the compute stream, and gradients have the
  /// weights' type.
  void adapt(TrainJob& job) const override {
    if (!is_group_sharded(job)) return;
    job.parallel.zero = std::max(job.parallel.zero, 2);
    job.framework.overlap_reduce = job.framework.overlap_gather = job.framework.fp32_gradients = false;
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
