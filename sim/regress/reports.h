#pragma once

#include <string>
#include <vector>

#include "sim/regress/findings.h"

namespace meshwright {

/// One night's run of a suite. It is stored as a run of mode "suite".
struct SuiteResult {
  std::string name;
  std::string created;
  /// "baseline nightly", "predictions", or empty.
  std::string against;
  std::vector<Finding> findings;
};

Value summary_of(const SuiteResult& result);
SuiteResult suite_result_from(const RunRecord& run);

std::string junit_report(const SuiteResult& result);
/// One page that needs no other file and no script. `earlier` is oldest first.
std::string html_report(const SuiteResult& result, const std::vector<SuiteResult>& earlier);

}  // namespace meshwright
