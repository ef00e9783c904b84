#pragma once

#include "model/training/op_list.h"
#include "model/training/state/buckets.h"

/// The communication that data parallelism needs for one bucket. Each function returns its last op, or kNone.
namespace meshwright::training {

/// Where ops go, and what the first of them waits for.
struct Lane {
  OpList& list;
  StreamId stream = kComputeStream;
  OpIndex after = kNone;
};

/// Whether the bucket's whole weights stay on each rank, and must be gathered after each update.
inline bool is_regathered(const Bucket& bucket) { return bucket.teams.shards && bucket.level < 3; }

/// Fills `whole` with the bucket's weights. Below level 3 that is its own buffer.
OpIndex gather_weights(const Setting& setting, const Bucket& bucket, Address whole, Lane lane);
/// From level 2 on: adds one microbatch's whole gradient to the ranks' shards.
OpIndex scatter_gradient(const Setting& setting, const Bucket& bucket, Address whole, Lane lane);
/// After the last microbatch: leaves the sum over all ranks in this rank's shard.
OpIndex reduce_gradient(const Setting& setting, const Bucket& bucket, Lane lane);

}  // namespace meshwright::training
