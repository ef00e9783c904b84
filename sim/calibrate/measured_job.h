#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/training/job/measured.h"
#include "model/training/job/train_job.h"
#include "sim/predict/planning.h"
#include "sim/timeline/timeline.h"

namespace meshwright {

/// A training job that someone ran.
struct MeasuredJob {
  std::string origin;
  Value job;
  /// Its profiler trace, or null. That gives the step's time, if the job's `measured` does not, and its parts.
  std::shared_ptr<const Timeline> timeline;
};

/// Predicts what was measured of a job, under any profile. Safe to call from many threads.
class JobModel {
 public:
  /// A measured figure. A prediction p is off by log((p + slack) / (value + slack)), so small parts count little.
  struct Figure {
    double value = 0;
    double slack = 0;
  };

  /// Throws InputError if nothing was measured, or the trace cannot be of the job.
  JobModel(const MeasuredJob& measured, CancelToken cancel);

  const Framework& framework() const { return job_.framework; }
  /// The job's `framework` key, as a map over a bundled preset.
  const Value& profile() const { return profile_; }

  /// The step's time and then its parts, or the peak memory. Empty if that was not measured.
  const std::vector<Figure>& measured(bool memory) const { return memory ? peak_ : times_; }
  /// The same figures, with `keys` laid over the job's profile.
  std::vector<double> predict(const Value& keys, bool memory) const;

 private:
  Plan plan(const Value& keys) const;

  Value profile_;
  TrainJob job_;
  Cluster cluster_;
  std::shared_ptr<const Timeline> timeline_;
  std::vector<Figure> times_, peak_;
  CancelToken cancel_;
};

}  // namespace meshwright
