#pragma once

#include "model/training/job/train_job.h"

namespace meshwright {

/// Whether Paddle shards the job by `group_sharded_parallel`, which alone can offload, in place of `parallelize`.
inline bool is_group_sharded(const TrainJob& job) {
  return job.parallel.zero > 0 &&
         (job.framework.behaviour == "paddle-group-sharded" || job.parallel.offload != Offload::kNone);
}

}  // namespace meshwright
