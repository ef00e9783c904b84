#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/compare/comparison.h"
#include "sim/regress/suite.h"

namespace meshwright {

/// A suite's verdict on one job, or on one link of a `links` job.
struct Finding {
  std::string job;
  bool passed = true;
  /// The job could not be run, so it says nothing about speed.
  bool errored = false;
  /// Absent where there was nothing to hold the run against.
  std::optional<double> expected_s;
  std::optional<double> measured_s;
  /// The most that passes: the tolerance and the noise above `expected_s`.
  std::optional<double> limit_s;
  std::string host;
  std::string link;
  std::optional<Rank> rank;
  std::string note;
};

/// Holds the attempts at a job, oldest first, against a reference, which may be null. Noise only ever adds time, so
/// the best attempt counts. A `links` job gets a finding for each link that fails.
std::vector<Finding> judge(const SuiteCase& job, const LoadedRun* reference, const std::vector<LoadedRun>& attempts);

/// Whether each link that failed took much the same time in its two quickest attempts. A fault repeats, and the delays
/// of a busy machine do not, so one that did not deserves further attempts. True of other kinds of job.
bool slow_links_repeat(const SuiteCase& job, const std::vector<Finding>& findings,
                       const std::vector<LoadedRun>& attempts);

bool all_passed(const std::vector<Finding>& findings);
/// "passed", "failed" or "error".
std::string_view status_of(const Finding& finding);

/// The `verdicts` key of a suite's summary, and back.
Value to_value(const std::vector<Finding>& findings);
std::vector<Finding> findings_from(const Value& verdicts);

}  // namespace meshwright
