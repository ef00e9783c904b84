#pragma once

#include "api/run/measure.h"
#include "sim/regress/reports.h"

namespace meshwright::api {

struct RegressRequest {
  /// A file, or the name of a bundled suite. Or one run of the user's own: profiler traces, a training log, or the id
  /// or label under which `import` stored those.
  std::string suite;
  /// Each key=value sets one of the suite's own keys, or else that key of every job.
  std::vector<std::string> overrides;
  /// The label of the runs to hold each job against; by default its prediction.
  std::optional<std::string> baseline;
  /// Keep the verdicts of this suite's last, unfinished run.
  bool resume = false;
  std::optional<std::string> junit, html;
  Execution execution;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("suite", self.suite);
    f("overrides", self.overrides);
    f("baseline", self.baseline);
    f("resume", self.resume);
    f("junit", self.junit);
    f("html", self.html);
    f("", self.execution);
    f("", self.storage);
  }
};

struct RegressResult : SuiteResult {
  bool measured = false;  // and not only simulated

  /// Whether a job was too slow, as against failing to run.
  bool regressed() const;

  static void fields(auto& self, auto&& f) {
    f("passed", all_passed(self.findings));
    f("against", self.against);
    f("verdicts", to_value(self.findings));
  }
};

/// Runs a suite of jobs, and judges each against its prediction or a baseline.
RegressResult regress(const RegressRequest& request, const Context& context = {});

}  // namespace meshwright::api
