#include "api/regress.h"

#include <algorithm>

#include "api/output_file.h"
#include "api/regress/imported_run.h"
#include "api/regress/suite_run.h"
#include "model/base/files.h"

namespace meshwright::api {
namespace {

constexpr std::int64_t kNightsPlotted = 60;

std::vector<SuiteResult> earlier_results(const Store& store, const SuiteResult& result) {
  std::vector<SuiteResult> earlier;
  for (const RunRecord& run :
       store.list({.name = result.name, .mode = "suite", .limit = kNightsPlotted, .documents = true})) {
    if (run.created != result.created) earlier.insert(earlier.begin(), suite_result_from(run));
  }
  return earlier;
}

}  // namespace

bool RegressResult::regressed() const {
  return std::ranges::any_of(findings, [](const Finding& finding) { return !finding.passed && !finding.errored; });
}

RegressResult regress(const RegressRequest& request, const Context& context) {
  std::vector<std::string> words = request.overrides;
  words.insert(words.begin(), request.suite);
  const auto require_reports = [&] {
    require_output_file("--junit", request.junit, request.storage, words);
    require_output_file("--html", request.html, request.storage, words);
  };
  RegressResult result;
  if (names_imported_run(request)) {
    require_reports();
    result = {gate_imported_run(request, context), true};
  } else {
    Session session = open_session(request.execution, "regress", words, context);
    const Suite suite = read_suite(request.suite, request.overrides);
    require_reports();
    result = {run_suite(suite, session, request, context), suite.measure};
  }
  if (request.junit) write_file(*request.junit, junit_report(result));
  if (request.html) write_file(*request.html, html_report(result, earlier_results(request.storage.read(), result)));
  return result;
}

}  // namespace meshwright::api
