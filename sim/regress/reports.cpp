#include "sim/regress/reports.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/base/absent.h"
#include "model/base/markup.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --good: #0072b2; --bad: #d55e00; --line: #8886 }
body { font: 15px system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .4rem .6rem; border-bottom: 1px solid var(--line) }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.passed { color: var(--good) } .failed, .error { color: var(--bad); font-weight: 600 }
small { display: block; opacity: .75 } svg { display: block; font-size: 10px }
svg text { fill: currentColor; opacity: .75 } svg circle, svg rect { fill: currentColor }
svg polyline, svg line { fill: none; stroke: currentColor } .expected { stroke-dasharray: 3 3; opacity: .6 }
)css";

std::string figures(const Finding& finding) {
  if (!finding.measured_s || !finding.expected_s) return seconds_or_blank(finding.measured_s);
  return fmt::format("{} where {} was expected ({})", format_seconds(*finding.measured_s),
                     format_seconds(*finding.expected_s), format_change(*finding.expected_s, *finding.measured_s));
}

std::string full_name(const Finding& finding) {
  return finding.link.empty() ? finding.job : fmt::format("{}: {} {}", finding.job, finding.host, finding.link);
}

// The measured time as a bar, the expected one as a dashed line at the middle, and the limit as a solid one.
std::string gauge(const Finding& finding) {
  if (!finding.measured_s || !finding.limit_s || finding.expected_s.value_or(0) <= 0) return "";
  const auto x = [&](double seconds) { return std::min(159.0, 80 * seconds / *finding.expected_s); };
  return fmt::format(
      R"(<svg width="160" height="22" role="img" aria-label="{3}"><rect class="{0}" y="6" width="{1:.1f}" height="10"/>)"
      R"(<line class="expected" x1="80" x2="80" y2="22"/><line x1="{2:.1f}" x2="{2:.1f}" y2="22"/></svg>)",
      status_of(finding), x(*finding.measured_s), x(*finding.limit_s), figures(finding));
}

struct Night {
  std::string created;
  Finding finding;
};

std::string history_plot(const std::vector<Night>& nights) {
  double top = 0;
  for (const auto& [created, finding] : nights)
    top = std::max({top, finding.measured_s.value_or(0), finding.expected_s.value_or(0)});
  if (top <= 0) return "";
  const auto y = [&](double seconds) { return 50 - 44 * seconds / top; };
  std::string expected;
  std::string measured;
  std::string dots;
  for (std::size_t i = 0; i < nights.size(); ++i) {
    const auto& [created, finding] = nights[i];
    const double x = 254 - 190.0 * static_cast<double>(nights.size() - 1 - i) / std::max<double>(nights.size() - 1, 6);
    if (finding.expected_s) expected += fmt::format("{:.1f},{:.1f} ", x, y(*finding.expected_s));
    if (!finding.measured_s) continue;
    measured += fmt::format("{:.1f},{:.1f} ", x, y(*finding.measured_s));
    dots += fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}: {}</title></circle>)",
                        status_of(finding), x, y(*finding.measured_s), finding.passed ? 2.5 : 4.5,
                        escape_markup(created), figures(finding));
  }
  return fmt::format(
      R"(<svg width="260" height="56"><text x="54" y="10" text-anchor="end">{}</text><text x="54" y="53" text-anchor="end">0</text>)"
      R"(<line x1="58" x2="260" y1="50" y2="50" opacity=".3"/><polyline class="expected" points="{}"/><polyline points="{}"/>{}</svg>)",
      format_seconds(top), expected, measured, dots);
}

std::vector<Night> history_of(const Finding& latest, const SuiteResult& result,
                              const std::vector<SuiteResult>& earlier) {
  std::vector<Night> nights;
  for (const SuiteResult& night : earlier) {
    const auto found = std::find_if(night.findings.begin(), night.findings.end(),
                                    [&](const Finding& f) { return f.job == latest.job; });
    if (found != night.findings.end()) nights.push_back({night.created, *found});
  }
  nights.push_back({result.created, latest});
  return nights;
}

std::int64_t count_status(const SuiteResult& result, std::string_view status) {
  return std::count_if(result.findings.begin(), result.findings.end(),
                       [&](const Finding& f) { return status_of(f) == status; });
}

}  // namespace

Value summary_of(const SuiteResult& result) {
  return Value::map(
      {{"passed", all_passed(result.findings)}, {"against", result.against}, {"verdicts", to_value(result.findings)}});
}

SuiteResult suite_result_from(const RunRecord& run) {
  return {run.name, run.created, run.summary["against"].text(), findings_from(run.summary["verdicts"])};
}

std::string junit_report(const SuiteResult& result) {
  const std::string suite = escape_markup(result.name);
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" "
      "errors=\"{}\">\n",
      suite, result.findings.size(), count_status(result, "failed"), count_status(result, "error"));
  for (const Finding& finding : result.findings) {
    xml += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.6f}">)", suite,
                       escape_markup(full_name(finding)), finding.measured_s.value_or(0));
    const std::string note = escape_markup(finding.note);
    xml += finding.passed ? fmt::format("<system-out>{}. {}</system-out>", figures(finding), note)
                          : fmt::format(R"(<{0} message="{1}">{2}</{0}>)", finding.errored ? "error" : "failure",
                                        finding.errored ? note : figures(finding), note);
    xml += "</testcase>\n";
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

std::string html_report(const SuiteResult& result, const std::vector<SuiteResult>& earlier) {
  std::vector<Finding> findings = result.findings;
  std::stable_partition(findings.begin(), findings.end(), [](const Finding& finding) { return !finding.passed; });
  std::string rows;
  for (const Finding& finding : findings) {
    rows += fmt::format(
        R"(<tr><td class="{0}">{0}<td>{1}<small>{2}</small><td class="number">{3}<td class="number">{4}<td class="number">{5}<td>{6}<td>{7})"
        "\n",
        status_of(finding), escape_markup(full_name(finding)), escape_markup(finding.note),
        seconds_or_blank(finding.expected_s), seconds_or_blank(finding.measured_s),
        format_change(finding.expected_s.value_or(0), finding.measured_s.value_or(0)), gauge(finding),
        history_plot(history_of(finding, result, earlier)));
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{0}</title><style>{1}</style>
<h1>{0}: <span class="{2}">{3} of {4} passed</span></h1>
<p>{5}{6} In the plots a dashed line is the expected time, and a solid upright one the limit; a large dot failed.</p>
<table><tr><th>verdict<th>job<th class="number">expected<th class="number">got<th class="number">change<th>against the limit<th>history, oldest first
{7}</table></html>
)",
                     escape_markup(result.name), kStyle, all_passed(findings) ? "passed" : "failed",
                     count_status(result, "passed"), findings.size(),
                     result.created.empty() ? "" : escape_markup(result.created.substr(0, 10)) + ". ",
                     result.against.empty() ? "" : "Held against " + escape_markup(result.against) + ".", rows);
}

}  // namespace meshwright
