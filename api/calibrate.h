#pragma once

#include "api/run/measure.h"
#include "sim/calibrate/cluster_fit.h"
#include "sim/calibrate/library_kernels.h"
#include "sim/calibrate/profile_fit.h"

namespace meshwright::api {

struct CalibrateRequest {
  /// For a cluster, nccl-tests logs; for a framework, measured jobs, training logs and profiler traces; for either,
  /// stored runs by id or label. Without any, the machines at hand are measured.
  std::vector<std::string> sources;
  /// The job of all the traces, or of each in turn.
  std::vector<std::string> job;
  /// The cluster to start from, and what the logs do not say.
  Changes changes;
  /// Measuring writes the file of `local` by default.
  std::optional<std::string> output;
  std::optional<double> seconds;
  bool no_kernels = false;
  /// Fit only these keys, such as nic.bandwidth or nccl.*.
  std::vector<std::string> fit;
  Execution execution;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("sources", self.sources);
    f("job", self.job);
    f("", self.changes);
    f("output", self.output);
    f("seconds", self.seconds, Within{1, 3600, true});
    f("no_kernels", self.no_kernels);
    f("fit", self.fit);
    f("", self.execution);
    f("", self.storage);
  }
};

struct CalibrateResult {
  /// The machines that were measured, in words; empty for a fit to logs and runs.
  std::string measured;
  /// The name of the cluster that such a fit started from, and the runs whose kernel rates it took.
  std::string start;
  std::vector<std::string> kernel_runs;
  std::vector<MeasuredSweep> sweeps;
  Calibration fit;
  /// A framework's kernels, beside their predictions.
  std::vector<LibraryKernel> kernels;
  std::vector<std::string> notes;
  /// Every key of the calibrated cluster. It names no preset or other file, so it means the same anywhere.
  Value cluster;
  std::optional<std::string> output;
  /// In place of the cluster, for a fit to training runs.
  std::optional<ProfileFit> framework;
  /// Why the result should not be trusted; empty for a good fit.
  std::string poor;

  static void fields(auto& self, auto&& f) {
    f("", self.fit_keys());
    f("", self.framework);
    f("poor", self.poor, kIfAny);
    f("start", self.start, kIfAny);
    f("kernels", self.kernels, kIfAny);
    f("notes", self.notes);
    f("cluster", self.cluster);
    f("output", self.output, kOrNull);
  }

 private:
  Value fit_keys() const;
};

/// Measures the machines, or fits to what was measured, and writes a cluster's file or a framework's profile.
CalibrateResult calibrate(const CalibrateRequest& request, const Context& context = {});

}  // namespace meshwright::api
