#include <algorithm>

#include "cli/job_input.h"
#include "cli/output_file.h"
#include "cli/regress/suite_run.h"
#include "cli/run/measure.h"
#include "cli/terminal.h"
#include "model/base/absent.h"
#include "model/base/files.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "sim/store/store.h"

namespace meshwright::cli {
namespace {

constexpr std::int64_t kNightsPlotted = 60;

Suite suite_of(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.empty() || !std::all_of(words.begin() + 1, words.end(), is_override)) {
    throw InputError("command line: expected `regress SUITE [key=value ...]`; the suite `standard` is built in");
  }
  return read_suite(words.front(), {words.begin() + 1, words.end()});
}

std::vector<SuiteResult> earlier_results(const Arguments& arguments, const SuiteResult& result) {
  const Store store(store_path(arguments), Store::Access::kRead);
  std::vector<SuiteResult> earlier;
  for (const RunRecord& run :
       store.list({.name = result.name, .mode = "suite", .limit = kNightsPlotted, .documents = true})) {
    if (run.created != result.created) earlier.insert(earlier.begin(), suite_result_from(run));
  }
  return earlier;
}

std::string verdict_text(const SuiteResult& result, bool measured) {
  std::vector<std::vector<std::string>> rows{
      {"verdict", "job", "expected", measured ? "measured" : "simulated", "change", ""}};
  std::string causes;
  std::int64_t failed = 0;
  for (const Finding& finding : result.findings) {
    rows.push_back({std::string(status_of(finding)), printable(finding.job), seconds_or_blank(finding.expected_s),
                    seconds_or_blank(finding.measured_s),
                    format_change(finding.expected_s.value_or(0), finding.measured_s.value_or(0)),
                    finding.passed ? printable(finding.note) : ""});
    if (finding.passed) continue;
    ++failed;
    causes += fmt::format("{}: {}\n", bad(printable(finding.job)), printable(finding.note));
  }
  const std::string all = format_count(std::ssize(result.findings), "check");
  return joined_paragraphs(
      {bold(printable(result.name + (result.against.empty() ? "" : ", against " + result.against))),
       format_table(rows, "llrrr"), causes,
       failed == 0 ? good(fmt::format("Passed: {}.", all)) : bad(fmt::format("Failed: {} of {}.", failed, all))});
}

Outcome regress(const Arguments& arguments) {
  Session session = open_session(arguments, "regress");
  const Suite suite = suite_of(arguments);
  for (const char* report : {"--junit", "--html"}) require_output_file(arguments, report);
  const SuiteResult result = run_suite(suite, session, arguments);
  if (arguments.has("--junit")) write_file(arguments["--junit"].text(), junit_report(result));
  if (arguments.has("--html"))
    write_file(arguments["--html"].text(), html_report(result, earlier_results(arguments, result)));
  const bool regressed = std::any_of(result.findings.begin(), result.findings.end(),
                                     [](const Finding& finding) { return !finding.passed && !finding.errored; });
  return {summary_of(result), verdict_text(result, suite.measure), regressed ? 1 : all_passed(result.findings) ? 0 : 3};
}

const Registration kRegress({
    .name = "regress",
    .position = 80,
    .summary = "Run a suite of jobs, and fail if one is slower than its prediction or a baseline",
    .words = "SUITE [key=value ...]",
    .options = with_session_options({
        {"--baseline", "Hold each job against the run that --label stored under this name", Option::Takes::kOne,
         "LABEL"},
        {"--resume", "Keep the verdicts of this suite's last, unfinished run"},
        {"--junit", "Write the verdicts as JUnit XML", Option::Takes::kOne, "FILE"},
        {"--html", "Write a report with plots and history", Option::Takes::kOne, "FILE"},
    }),
    .examples = {"meshwright regress standard --label healthy",
                 "srun meshwright regress standard --baseline healthy --html report.html",
                 "meshwright regress suite.yaml measure=false --baseline last-release --junit verdicts.xml"},
    .run = regress,
});

}  // namespace
}  // namespace meshwright::cli
