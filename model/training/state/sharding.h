#pragma once

#include "model/training/op_list.h"
#include "model/training/state/buckets.h"

/// The communication that data parallelism needs for one bucket. Each function returns its last op, or kNone.
namespace meshwright::training {

/// Where ops go, and what the first of them waits for.
struct OnStream {
  OpList& list;
  StreamId stream = kComputeStream;
  OpIndex after = kNone;
};

/// A bucket's ops, one after another on a stream.
class Chain {
 public:
  Chain(const Bucket& bucket, const OnStream& on) : on_(on), label_{.name = bucket.layer} {}

  OpList& list() const { return on_.list; }
  OpIndex last() const { return last_; }
  bool on_host(BufferId buffer) const { return on_.list.program().buffers[buffer].space == Space::kHost; }
  void add(decltype(Op::action) action) {
    last_ = on_.list.add({std::move(action), on_.stream, {last_ == kNone ? on_.after : kNone}, label_});
  }
  void collective(CollectiveKind kind, const ProcessGroup& process_group, Address from, Address to, std::int64_t count,
                  DType dtype) {
    if (process_group) add(Collective{kind, process_group.group, from, to, count, dtype});
  }
  void all_reduce(const ProcessGroup& process_group, Address at, std::int64_t count, DType dtype) {
    collective(CollectiveKind::kAllReduce, process_group, at, at, count, dtype);
  }

 private:
  OnStream on_;
  Label label_;
  OpIndex last_ = kNone;
};

/// Whether the bucket's whole weights stay on each rank, and must be gathered after each update.
inline bool is_regathered(const Bucket& bucket) { return bucket.process_groups.shards && bucket.zero_stage < 3; }

/// Fills `whole` with the bucket's weights. Below ZeRO 3 that is its own buffer.
OpIndex gather_weights(const Bucket& bucket, Address whole, OnStream on);
/// From ZeRO 2 on: adds one microbatch's whole gradient to the ranks' shards.
OpIndex scatter_gradient(const Bucket& bucket, Address whole, OnStream on);
/// Its second half, once `own` holds the sum over the shard group.
OpIndex add_to_shard(const Bucket& bucket, Address own, Chain& chain);
/// After the last microbatch: leaves the sum over all ranks in this rank's shard.
OpIndex reduce_gradient(const StepContext& step_context, const Bucket& bucket, OnStream on);

}  // namespace meshwright::training
