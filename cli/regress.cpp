#include "api/regress.h"

#include <algorithm>

#include "cli/request.h"
#include "model/base/absent.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

std::string verdict_text(const api::RegressResult& result) {
  std::vector<std::vector<std::string>> rows{
      {"verdict", "job", "expected", result.measured ? "measured" : "simulated", "change", ""}};
  std::string causes;
  std::int64_t failed = 0;
  for (const Finding& finding : result.findings) {
    rows.push_back({std::string(status_of(finding)), printable(finding.job), seconds_or_blank(finding.expected_s),
                    seconds_or_blank(finding.measured_s),
                    format_change(finding.expected_s.value_or(0), finding.measured_s.value_or(0)),
                    finding.passed ? printable(finding.note) : ""});
    if (finding.passed) continue;
    ++failed;
    causes += fmt::format("{}: {}\n", report::bad(printable(finding.job)), printable(finding.note));
  }
  const std::string all = format_count(std::ssize(result.findings), "check");
  return report::joined_paragraphs(
      {report::bold(printable(result.name + (result.against.empty() ? "" : ", against " + result.against))),
       format_table(rows, "llrrr"), causes,
       failed == 0 ? report::good(fmt::format("Passed: {}.", all))
                   : report::bad(fmt::format("Failed: {} of {}.", failed, all))});
}

Outcome regress(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.empty() || !std::all_of(words.begin() + 1, words.end(), is_override))
    throw InputError("command line: expected `regress SUITE [key=value ...]`; the suite `standard` is built in");
  auto request = request_from_options<api::RegressRequest>(arguments);
  request.suite = words.front();
  request.overrides = {words.begin() + 1, words.end()};
  Progress line;
  const api::RegressResult result = api::regress(request, terminal_context(line));
  return {to_value(result), verdict_text(result), result.regressed() ? 1 : all_passed(result.findings) ? 0 : 3};
}

const Registration kRegress({
    .name = "regress",
    .position = 80,
    .summary = "Fail if a suite's job or an imported run is slower than its prediction or a baseline",
    .words = "SUITE|TRACE|LOG|ID [key=value ...]",
    .options = with_session_options({
        {"--baseline", "Hold each job against the run that --label stored under this name", Option::Takes::kOne,
         "LABEL"},
        {"--resume", "Keep the verdicts of this suite's last, unfinished run"},
        {"--junit", "Write the verdicts as JUnit XML", Option::Takes::kOne, "FILE"},
        {"--html", "Write a report with plots and history", Option::Takes::kOne, "FILE"},
    }),
    .examples = {"meshwright regress standard --label healthy",
                 "srun meshwright regress standard --baseline healthy --html report.html",
                 "meshwright regress suite.yaml measure=false --baseline last-release --junit verdicts.xml",
                 "meshwright regress tonight/traces --baseline healthy tolerance=3%"},
    .run = regress,
});

}  // namespace
}  // namespace meshwright::cli
