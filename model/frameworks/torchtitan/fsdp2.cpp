#include "model/frameworks/torchtitan/fsdp2.h"

#include <utility>

#include "model/training/state/sharding.h"

namespace meshwright::training::fsdp2 {
namespace {

constexpr DType kFloat = DType::kFloat32;

/// Casts the shard into each of `copies` places, one after another.
Copy cast_shard(const Bucket& bucket, std::int64_t copies, Address from, Address to) {
  Copy copy{.from_dtype = kFloat, .to_dtype = bucket.dtype};
  for (std::int64_t i = 0; i < copies; ++i)
    copy.moves.push_back({from, to + i * bucket.shard() * size_of(bucket.dtype), bucket.shard()});
  return copy;
}

void add_term(const Bucket& bucket, Address sum, bool first, Chain& chain) {
  if (chain.on_host(bucket.gradient) && !first) {
    const Address staged =
        chain.list().temporary("reduced", bucket.shard() * size_of(kFloat), BufferKind::kScratch, Space::kHost);
    chain.add(plain_copy(std::exchange(sum, staged), staged, bucket.shard(), kFloat, kFloat));
  }
  chain.add(first ? plain_copy(sum, {bucket.gradient}, bucket.shard(), kFloat, kFloat)
                  : adding_copy(sum, {bucket.gradient}, bucket.shard(), kFloat));
}

}  // namespace

Gather issue_gather(const Bucket& bucket, std::int64_t copies, OpIndex after, OpList& list) {
  Chain chain(bucket, {list, kGatherStream, after});
  Address shard{bucket.weights};
  if (chain.on_host(bucket.weights)) {
    shard = list.temporary("shard", bucket.shard() * size_of(kFloat), BufferKind::kParameter);
    chain.add(plain_copy({bucket.weights}, shard, bucket.shard(), kFloat, kFloat));
  }
  const ProcessGroup& process_group = bucket.process_groups.shards;
  if (!process_group) return {shard, chain.last()};
  const Address staged = list.temporary("all_gather", copies * bucket.whole_bytes(), BufferKind::kParameter);
  const Address own{staged.buffer,
                    shift_along(process_group, copies * bucket.shard() * size_of(bucket.dtype), list.program())};
  chain.add(cast_shard(bucket, copies, shard, own));
  chain.collective(CollectiveKind::kAllGather, process_group, own, staged, copies * bucket.elements, bucket.dtype);
  return {staged, chain.last()};
}

void finish_gather(const Bucket& bucket, std::int64_t copies, const Gather& gather, Address whole, OpList& list) {
  Copy copy = bucket.process_groups.shards
                  ? plain_copy(gather.staged, whole, copies * bucket.elements, bucket.dtype, bucket.dtype)
                  : cast_shard(bucket, copies, gather.staged, whole);
  list.add({std::move(copy), kComputeStream, {gather.done}, {bucket.layer}});
}

void Reducer::reduce(const Bucket& bucket, const std::vector<Address>& terms, DType dtype, bool first,
                     std::vector<BufferId> kept) {
  const auto count = std::ssize(terms);
  const std::int64_t whole_bytes = bucket.elements * size_of(kFloat), shard_bytes = bucket.shard() * size_of(kFloat);
  const Address input = list_.temporary("reduce_scatter", count * whole_bytes, BufferKind::kGradient);
  Copy widen{.from_dtype = dtype, .to_dtype = kFloat};
  for (std::int64_t i = 0; i < count; ++i) widen.moves.push_back({terms[i], input + i * whole_bytes, bucket.elements});
  const OpIndex copied = list_.add({.action = std::move(widen), .label = {bucket.layer}});
  list_.join({}, std::move(kept));

  Chain chain(bucket, {list_, kReduceStream, copied});
  const bool in_place = first && count == 1 && !chain.on_host(bucket.gradient);
  const Address output =
      in_place ? Address{bucket.gradient} : list_.temporary("reduced", count * shard_bytes, BufferKind::kGradient);
  if (bucket.process_groups.shards) {
    chain.collective(CollectiveKind::kReduceScatter, bucket.process_groups.shards, input, output,
                     count * bucket.elements, kFloat);
  } else {
    chain.add(plain_copy(input, output, count * bucket.elements, kFloat, kFloat));
  }
  scattered_ = chain.last();
  inputs_.push_back(input.buffer);

  Chain rest(bucket, {list_, bucket.process_groups.replicas ? kReplicaStream : kReduceStream, scattered_});
  rest.all_reduce(bucket.process_groups.replicas, output, count * bucket.shard(), kFloat);
  for (std::int64_t i = 0; i < count && !in_place; ++i)
    add_term(bucket, output + i * shard_bytes, first && i == 0, rest);
  if (rest.last() != kNone) (bucket.process_groups.replicas ? replicated_ : summed_) = rest.last();
}

void Reducer::release_input() { list_.join({std::exchange(scattered_, kNone)}, std::exchange(inputs_, {})); }

void Reducer::finish() {
  release_input();
  list_.join({std::exchange(summed_, kNone), std::exchange(replicated_, kNone)});
}

}  // namespace meshwright::training::fsdp2
