#pragma once

#include <vector>

#include "model/training/state/behaviour.h"

/// The collectives of PyTorch's fully_shard, with the copies around them. A bucket stands for one parameter group,
/// whose shards and reductions are float32.
namespace meshwright::training::fsdp2 {

/// An all-gather that has been issued.
struct Gather {
  /// Where it leaves the weights: without a shard group, still in float32.
  Address staged;
  OpIndex done = kNone;
};

/// torchtitan 0.3 ties weights after it has sharded them, so a tied embedding is there twice.
inline std::int64_t copies_of(const StepContext& step_context, const Bucket& bucket) {
  return bucket.layer == 0 && step_context.network().tied() && step_context.job.parallel.pp == 1 ? 2 : 1;
}

/// It starts after the op `after`.
Gather issue_gather(const Bucket& bucket, std::int64_t copies, OpIndex after, OpList& list);
/// Waits for it on the compute stream, and copies the weights out.
void finish_gather(const Bucket& bucket, std::int64_t copies, const Gather& gather, Address whole, OpList& list);

/// Reduces one group's gradients after another, each beside the backward pass of the next.
class Reducer {
 public:
  explicit Reducer(OpList& list) : list_(list) {}

  /// `terms` are whole gradients of the type `dtype`. The step's `first` reduction makes the shard, and others add to
  /// it. `kept` stay alive until the terms have been copied.
  void reduce(const Bucket& bucket, const std::vector<Address>& terms, DType dtype, bool first,
              std::vector<BufferId> kept = {});
  /// Waits for the last reduce-scatters, and frees their input.
  void release_input();
  void finish();

 private:
  OpList& list_;
  /// The last reduce-scatter, and the last op after one on each of the two streams.
  OpIndex scattered_ = kNone, summed_ = kNone, replicated_ = kNone;
  std::vector<BufferId> inputs_;
};

}  // namespace meshwright::training::fsdp2
