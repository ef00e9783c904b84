#pragma once

#include "model/collective/results.h"
#include "sim/store/run_record.h"

namespace meshwright {

/// What a suite notes on a run, so that it can choose a baseline later.
struct SuiteMarks {
  std::string suite;
  /// The label of the baseline that the run failed against.
  std::string failed_baseline;

  static void fields(auto& self, auto&& f) {
    f("suite", self.suite, kIfAny);
    f("failed_baseline", self.failed_baseline, kIfAny);
  }
};

/// The keys of a stored summary that are read back. A run has those that its mode, kind and release gave it.
struct RunSummary {
  /// Of a training step, predicted or imported.
  std::optional<bool> fits;
  std::optional<std::int64_t> peak_bytes;
  Named<double> breakdown;
  /// Of a run that was measured.
  std::vector<double> step_times_s;
  std::string compute;  // real or timed; empty without kernels
  std::vector<double> expert_tokens;
  std::optional<double> imbalance;
  std::vector<std::string> findings;      // of a profiler trace
  std::vector<CollectiveResult> results;  // of a collective
  SuiteMarks marks;

  static void fields(auto& self, auto&& f) {
    f("fits", self.fits);
    f("peak_bytes", self.peak_bytes);
    f("breakdown", self.breakdown);
    f("step_times_s", self.step_times_s);
    f("compute", self.compute);
    f("expert_tokens", self.expert_tokens);
    f("imbalance", self.imbalance);
    f("findings", self.findings);
    f("results", self.results);
    f("", self.marks);
  }
};

/// Throws InputError, naming the run and the key, if one has another type.
RunSummary read_summary(const RunRecord& run);

void add_marks(RunRecord& run, const SuiteMarks& marks);

}  // namespace meshwright
