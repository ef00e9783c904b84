#include "model/training/state/sharding.h"

namespace meshwright::training {
namespace {

/// A bucket's ops, one after another on a lane.
class Chain {
 public:
  Chain(const Bucket& bucket, const Lane& lane) : lane_(lane), label_{.name = bucket.layer} {}

  OpIndex last() const { return last_; }
  bool on_host(BufferId buffer) const { return lane_.list.program().buffers[buffer].space == Space::kHost; }
  void add(decltype(Op::action) action) {
    last_ = lane_.list.add({std::move(action), lane_.stream, {last_ == kNone ? lane_.after : kNone}, label_});
  }
  void collective(CollectiveKind kind, const Team& team, Address from, Address to, std::int64_t count, DType dtype) {
    if (team) add(Collective{kind, team.group, from, to, count, dtype});
  }
  void all_reduce(const Team& team, Address at, std::int64_t count, DType dtype) {
    collective(CollectiveKind::kAllReduce, team, at, at, count, dtype);
  }

 private:
  Lane lane_;
  Label label_;
  OpIndex last_ = kNone;
};

}  // namespace

OpIndex gather_weights(const Setting& setting, const Bucket& bucket, Address whole, Lane lane) {
  const DType dtype = setting.job.dtype();
  Chain chain(bucket, lane);
  Address own = weight_shard(bucket, setting, lane.list.program());
  if (bucket.level == 3 && (chain.on_host(bucket.weights) || !bucket.teams.shards)) {
    const Address inside = shard_within(whole, bucket, dtype, lane.list.program());
    chain.add(plain_copy(own, inside, bucket.shard(), dtype, dtype));
    own = inside;
  }
  chain.collective(CollectiveKind::kAllGather, bucket.teams.shards, own, whole, bucket.elements, dtype);
  return chain.last();
}

OpIndex scatter_gradient(const Setting& setting, const Bucket& bucket, Address whole, Lane lane) {
  const DType dtype = setting.gradient_dtype();
  Chain chain(bucket, lane);
  Address own = shard_within(whole, bucket, dtype, lane.list.program());
  chain.collective(CollectiveKind::kReduceScatter, bucket.teams.shards, whole, own, bucket.elements, dtype);
  if (chain.on_host(bucket.gradient)) {
    chain.all_reduce(bucket.teams.replicas, own, bucket.shard(), dtype);
    const Address staged =
        lane.list.temporary("gradient", bucket.shard() * size_of(dtype), BufferKind::kScratch, Space::kHost);
    chain.add(plain_copy(own, staged, bucket.shard(), dtype, dtype));
    own = staged;
  }
  chain.add(adding_copy(own, {bucket.gradient}, bucket.shard(), dtype));
  return chain.last();
}

OpIndex reduce_gradient(const Setting& setting, const Bucket& bucket, Lane lane) {
  const DType dtype = setting.gradient_dtype();
  const Address whole{bucket.gradient}, own = gradient_shard(bucket, setting, lane.list.program());
  if (bucket.store == Store::kPartial) {
    // On the compute stream, so that the layers' own collectives never queue behind the reduction below.
    Chain terms(bucket, {lane.list});
    terms.all_reduce(setting.teams.tensor, whole, bucket.elements, dtype);
    lane.after = terms.last();
  }
  Chain chain(bucket, lane);
  if (chain.on_host(bucket.gradient)) return kNone;
  if (bucket.level == 1 && setting.framework().zero1_all_reduce) {
    chain.all_reduce(bucket.teams.all, whole, bucket.elements, dtype);
    return chain.last();
  }
  if (bucket.level == 1)
    chain.collective(CollectiveKind::kReduceScatter, bucket.teams.shards, whole, own, bucket.elements, dtype);
  chain.all_reduce(bucket.teams.replicas, own, bucket.shard(), dtype);
  return chain.last();
}

}  // namespace meshwright::training
