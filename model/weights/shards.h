#pragma once

#include "model/base/value.h"

namespace meshwright {

/// {src_shards, dst_shards} of a reshard job, each a list of {rank, offset, shape} by rank. A shard of several boxes
/// also has `intervals`, and where the job has many tensors each entry names its `tensor`.
Value shard_listing(const Value& job);

}  // namespace meshwright
