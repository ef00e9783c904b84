#include "model/training/state/sharding.h"

namespace meshwright::training {

OpIndex gather_weights(const Bucket& bucket, Address whole, OnStream on) {
  const DType dtype = bucket.dtype;
  Chain chain(bucket, on);
  Address own = weight_shard(bucket, on.list.program());
  if (bucket.zero_stage == 3 && (chain.on_host(bucket.weights) || !bucket.process_groups.shards)) {
    const Address inside = shard_within(whole, bucket, dtype, on.list.program());
    chain.add(plain_copy(own, inside, bucket.shard(), dtype, dtype));
    own = inside;
  }
  chain.collective(CollectiveKind::kAllGather, bucket.process_groups.shards, own, whole, bucket.elements, dtype);
  return chain.last();
}

OpIndex add_to_shard(const Bucket& bucket, Address own, Chain& chain) {
  const DType dtype = bucket.gradient_dtype;
  if (chain.on_host(bucket.gradient)) {
    chain.all_reduce(bucket.process_groups.replicas, own, bucket.shard(), dtype);
    const Address staged =
        chain.list().temporary("gradient", bucket.shard() * size_of(dtype), BufferKind::kScratch, Space::kHost);
    chain.add(plain_copy(own, staged, bucket.shard(), dtype, dtype));
    own = staged;
  }
  chain.add(adding_copy(own, {bucket.gradient}, bucket.shard(), dtype));
  return chain.last();
}

OpIndex scatter_gradient(const Bucket& bucket, Address whole, OnStream on) {
  const DType dtype = bucket.gradient_dtype;
  Chain chain(bucket, on);
  Address own = shard_within(whole, bucket, dtype, on.list.program());
  chain.collective(CollectiveKind::kReduceScatter, bucket.process_groups.shards, whole, own, bucket.elements, dtype);
  return add_to_shard(bucket, own, chain);
}

OpIndex reduce_gradient(const StepContext& step_context, const Bucket& bucket, OnStream on) {
  const DType dtype = bucket.gradient_dtype;
  const Address whole{bucket.gradient}, own = gradient_shard(bucket, on.list.program());
  if (bucket.store == Store::kPartialGradient) {
    // On the compute stream, so that the layers' own collectives never queue behind the reduction below.
    Chain terms(bucket, {on.list});
    terms.all_reduce(step_context.process_groups.tensor, whole, bucket.elements, dtype);
    on.after = terms.last();
  }
  Chain chain(bucket, on);
  if (chain.on_host(bucket.gradient)) return kNone;
  if (bucket.zero_stage == 1 && step_context.framework().zero1_all_reduce) {
    chain.all_reduce(bucket.process_groups.all, whole, bucket.elements, dtype);
    return chain.last();
  }
  if (bucket.zero_stage == 1)
    chain.collective(CollectiveKind::kReduceScatter, bucket.process_groups.shards, whole, own, bucket.elements, dtype);
  chain.all_reduce(bucket.process_groups.replicas, own, bucket.shard(), dtype);
  return chain.last();
}

}  // namespace meshwright::training
