#pragma once

#include "model/base/record.h"

namespace meshwright {

/// What failures cost a training job, in seconds. Any GPU's stops it, at random, and it goes back to its last
/// checkpoint.
struct FailureCosts {
  /// The mean time between the job's failures.
  double mtbf_s = 0;
  /// From a failure until the ranks begin to load.
  double restart_s = 0;
  /// Training stands still meanwhile.
  double save_s = 0;
  double load_s = 0;
  std::int64_t checkpoint_bytes = 0;

  static void fields(auto& self, auto&& f) {
    f("job_mtbf_s", self.mtbf_s);
    f("restart_s", self.restart_s);
    f("save_s", self.save_s);
    f("load_s", self.load_s);
    f("checkpoint_bytes", self.checkpoint_bytes);
  }
};

/// The share of the time that goes to steps which are kept, with a checkpoint after each `interval_s` of them.
double goodput(const FailureCosts& costs, double interval_s);
/// The steps between checkpoints that give the most.
std::int64_t best_interval(const FailureCosts& costs, double step_s);

}  // namespace meshwright
