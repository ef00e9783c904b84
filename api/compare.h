#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "model/collective/results.h"
#include "sim/compare/comparison.h"

namespace meshwright::api {

struct CompareRequest {
  /// Each an id, a label, or "last". Without `other`, the run's prediction or measurement stands beside it.
  std::string run;
  std::optional<std::string> other;
  /// The job whose prediction is to stand beside it, and changes to that or to the job that the run was imported with.
  std::optional<std::string> job;
  Changes changes;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("run", self.run);
    f("other", self.other);
    f("job", self.job);
    f("", self.changes);
    f("", self.storage);
  }
};

/// An imported sweep beside the predictions of its sizes.
struct SweepErrors {
  std::vector<CollectiveResult> results;
  double median_error = 0;
  std::string cause;

  static void fields(auto& self, auto&& f) {
    f("results", self.results);
    f("median_error", self.median_error);
    f("cause", self.cause);
  }
};

struct CompareResult {
  /// A measurement goes second, beside its prediction. An imported sweep has no first, and a job's prediction no id.
  std::optional<RunRecord> first;
  RunRecord second;
  /// One of these two.
  std::optional<Comparison> comparison;
  std::optional<SweepErrors> sweep;
  /// For a training run beside its job.
  std::optional<double> predicted_mfu, measured_mfu;
  /// The runs of `comparison` with their plans and timelines, for a front that draws them.
  std::vector<LoadedRun> loaded;

  static void fields(auto& self, auto&& f) {
    f("first_id", self.first && self.first->id != 0 ? std::optional(self.first->id) : std::nullopt);
    f("second_id", self.second.id);
    f("", self.comparison ? to_value(*self.comparison) : Value());
    f("", self.sweep);
    f("predicted_mfu", self.predicted_mfu);
    f("measured_mfu", self.measured_mfu);
  }
};

/// Sets a stored run beside its prediction, or beside another run, and finds why they differ.
CompareResult compare(const CompareRequest& request, const Context& context = {});

/// Whether the run was stored with a prediction, or with a job that gives one.
bool has_prediction(const RunRecord& run);

/// A stored run with its plan and timeline.
LoadedRun open_run(RunId id, const Storage& storage);

/// A profiler trace beside a prediction, neither of them stored.
struct TraceComparison {
  Timeline predicted;
  /// The walk from the prediction, or else why the trace cannot be of the job.
  std::optional<Walk> walk;
  std::string mismatch;
};

TraceComparison compare_trace(const Timeline& trace, const Planned& job, const Prediction& prediction);

}  // namespace meshwright::api
