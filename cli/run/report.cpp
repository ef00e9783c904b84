#include "cli/run/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/job_input.h"
#include "cli/report/checkpoint.h"
#include "cli/report/collective_report.h"
#include "cli/report/links_report.h"
#include "cli/terminal.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/traffic.h"

namespace meshwright::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::size_t host_count(const Trace& trace) {
  std::set<std::string> hosts;
  for (const RankTrace& rank : trace.classes) hosts.insert(rank.host);
  return hosts.size();
}

std::string backend_line(const Measured& run) {
  const Measurement& result = run.measurement;
  const std::size_t hosts = host_count(result.trace);
  return printable(
      fmt::format("Back end: {}{}{}{}\n", result.backend, hosts > 1 ? fmt::format(", on {} hosts", hosts) : "",
                  run.record.summary["compute"].text() == "timed" ? ", waiting out each kernel's predicted time" : "",
                  result.backend_reason.empty() ? "" : " (" + result.backend_reason + ")"));
}

std::string figures(const Planned& planned, const Measured& run) {
  const Value& summary = run.record.summary;
  const std::vector<StepResult>& steps = run.measurement.steps;
  const auto [fastest, slowest] = std::minmax_element(
      steps.begin(), steps.end(), [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  Rows rows = {{"", "predicted", "measured"},
               {"time", format_seconds(run.prediction.simulation.time_s), format_seconds(run.measurement.time_s),
                steps.size() == 1 ? "one step"
                                  : fmt::format("median of {} steps, {} to {}", steps.size(),
                                                format_seconds(fastest->seconds), format_seconds(slowest->seconds))}};
  if (summary.contains("tokens_per_s")) {
    rows.push_back({"tokens a second",
                    format_count(std::llround(run.prediction.figures.value()["tokens_per_s"].number())),
                    format_count(std::llround(summary["tokens_per_s"].number()))});
  }
  rows.push_back({"received", format_bytes(most_received_bytes(planned.plan)),
                  format_bytes(summary["recv_bytes"].integer()), "most on a rank"});
  rows.push_back({"buffers", format_bytes(summary["planned_bytes"].integer()),
                  format_bytes(summary["allocated_bytes"].integer()), "most on a device"});
  return format_table(rows, "lrrl");
}

std::string losses_line(const Value& losses) {
  constexpr std::size_t kEachEnd = 4;
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < losses.size(); ++i) {
    if (i < kEachEnd || i + kEachEnd >= losses.size()) {
      shown.push_back(fmt::format("{:.4f}", losses.items()[i].number()));
    } else if (i == kEachEnd) {
      shown.emplace_back("...");
    }
  }
  return shown.empty() ? "" : "Losses: " + join(shown, ", ") + "\n";
}

std::string check_line(const Value& summary) {
  if (summary["check"].is_null()) return "";
  return fmt::format("Check {}: {}.\n", summary["check"].text() == "passed" ? good("passed") : bad("failed"),
                     printable(summary["check_detail"].text()));
}

std::string next_steps(const Planned& planned, const Measured& run) {
  std::string text;
  if (!planned.plan.job.contains("cluster") && host_count(run.measurement.trace) > 1) {
    text += faint("The prediction is for one machine. cluster=NAME predicts for the one that ran.") + "\n";
  }
  if (run.record.id == 0) return text;
  return text +
         faint(fmt::format("Stored as run {0}. `meshwright compare {0}` shows where it departs from the prediction.",
                           run.record.id)) +
         "\n";
}

}  // namespace

std::string run_report(const Planned& planned, const Measured& run) {
  const Value& summary = run.record.summary;
  return joined_paragraphs(
      {bold(headline(run.record.name, planned, run.record.plan_hash)) + "\n" + backend_line(run), figures(planned, run),
       summary.contains("results") ? results_table(summary["results"]) : "",
       summary.contains("link_times")
           ? links_table(
                 read_record<LinkFigures>(Field(Value::map({{"link_times", summary["link_times"]}}))).link_times)
           : "",
       losses_line(summary["losses"]) + check_line(summary) + unused_line(planned.plan.unused),
       next_steps(planned, run)});
}

}  // namespace meshwright::cli
