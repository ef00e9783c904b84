#pragma once

#include <string>
#include <vector>

#include "model/cluster/cluster.h"
#include "model/collective/measured.h"
#include "sim/calibrate/least_squares.h"

namespace meshwright {

struct FitOptions {
  /// Globs of the dotted keys to fit. None means all: the library's constants, and the speeds of links.
  std::vector<std::string> keys;
  CancelToken cancel;
  /// Each sweep ran on the cluster that its job names, and they share the library's constants alone.
  bool own_clusters = false;
};

struct Calibration {
  struct Change {
    std::string key;
    Value before, after;  // as a cluster file spells them
  };
  /// A measurement that the check left out.
  struct Point {
    std::size_t sweep = 0;
    std::int64_t bytes = 0;
    double measured_s = 0, before_s = 0, after_s = 0;
  };

  /// The cluster keys that differ from the start, from a fit to every measurement.
  Value overrides = Value::map();
  std::vector<Change> changes;
  ErrorSummary before, after;
  /// The check: a second fit, made without every third size, predicts those. Empty if the sweeps are too short.
  std::vector<Point> left_out;
  ErrorSummary left_out_before, left_out_after;
};

/// Fits a cluster's communication constants to sweeps that were timed on it.
Calibration calibrate_cluster(const Cluster& start, const std::vector<MeasuredSweep>& sweeps,
                              const FitOptions& options = {});

}  // namespace meshwright
