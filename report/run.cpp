#include "report/run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/traffic.h"
#include "report/checkpoint.h"
#include "report/collective.h"
#include "report/job.h"
#include "report/links.h"
#include "report/style.h"
#include "sim/kinds/collective.h"
#include "sim/kinds/train.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::size_t host_count(const Trace& trace) {
  std::set<std::string> hosts;
  for (const RankTrace& rank : trace.classes) hosts.insert(rank.host);
  return hosts.size();
}

std::string backend_line(const api::RunResult& run) {
  const Measurement& result = run.measurement;
  const std::size_t hosts = host_count(result.trace);
  return printable(fmt::format("Back end: {}{}{}{}\n", result.backend,
                               hosts > 1 ? fmt::format(", on {} hosts", hosts) : "",
                               run.figures.compute == "timed" ? ", waiting out each kernel's predicted time" : "",
                               result.backend_reason.empty() ? "" : " (" + result.backend_reason + ")"));
}

std::string figures(const api::RunResult& run) {
  const std::vector<StepResult>& steps = run.measurement.steps;
  const auto [fastest, slowest] = std::minmax_element(
      steps.begin(), steps.end(), [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  Rows rows = {{"", "predicted", "measured"},
               {"time", format_seconds(run.prediction.simulation.time_s), format_seconds(run.measurement.time_s),
                steps.size() == 1 ? "one step"
                                  : fmt::format("median of {} steps, {} to {}", steps.size(),
                                                format_seconds(fastest->seconds), format_seconds(slowest->seconds))}};
  if (const auto* training = run.figures.own.get_if<TrainingMeasurement>()) {
    rows.push_back({"tokens per second",
                    format_count(std::llround(run.prediction.figures.get<TrainingPrediction>().tokens_per_s)),
                    format_count(std::llround(training->tokens_per_s))});
  }
  rows.push_back({"received", format_bytes(most_received_bytes(run.job.plan)), format_bytes(run.figures.recv_bytes),
                  "most on a rank"});
  rows.push_back({"buffers", format_bytes(run.figures.planned_bytes), format_bytes(run.figures.allocated_bytes),
                  "most on a device"});
  if (run.figures.imbalance) {
    const std::vector<double>& tokens = run.figures.expert_tokens;
    const Value& planned = run.job.plan.job["moe"]["imbalance"];
    rows.push_back({"routed tokens", format_bytes(most_routed_bytes(run.job.plan)),
                    format_bytes(run.figures.routed_bytes.value_or(0)), "received beside those"});
    rows.push_back({"imbalance", planned.is_null() ? "1" : planned.text(),
                    fmt::format("{:.2f}", *run.figures.imbalance),
                    fmt::format("most tokens on rank {}", std::ranges::max_element(tokens) - tokens.begin())});
  }
  return format_table(rows, "lrrl");
}

std::string losses_line(const std::vector<double>& losses) {
  constexpr std::size_t kEachEnd = 4;
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < losses.size(); ++i) {
    if (i < kEachEnd || i + kEachEnd >= losses.size()) {
      shown.push_back(fmt::format("{:.4f}", losses[i]));
    } else if (i == kEachEnd) {
      shown.emplace_back("...");
    }
  }
  return shown.empty() ? "" : "Losses: " + join(shown, ", ") + "\n";
}

std::string check_line(const api::RunFigures& figures) {
  if (!figures.check) return "";
  return fmt::format("Check {}: {}.\n", figures.check == "passed" ? good("passed") : bad("failed"),
                     printable(figures.check_detail));
}

std::string next_steps(const api::RunResult& run) {
  std::string text;
  if (!run.job.plan.job.contains("cluster") && host_count(run.measurement.trace) > 1) {
    text += faint("The prediction is for one machine. cluster=NAME predicts for the one that ran.") + "\n";
  }
  if (run.record.id == 0) return text;
  return text +
         faint(fmt::format("Stored as run {0}. `meshwright compare {0}` shows where it departs from the prediction.",
                           run.record.id)) +
         "\n";
}

std::string saved_lines(const api::SavedCheckpoint& saved) {
  return fmt::format("Saved {} from {} in {} ({}).\n", format_bytes(saved.bytes), format_count(saved.ranks, "rank"),
                     printable(saved.path), saved.format) +
         names_line("Left behind", saved.left_out);
}

}  // namespace

std::string run_report(const api::RunResult& run) {
  const auto* collective = run.figures.own.get_if<CollectiveFigures>();
  const auto* links = run.figures.own.get_if<LinkFigures>();
  const auto* training = run.figures.own.get_if<TrainingMeasurement>();
  const std::string losses = training && training->losses ? losses_line(*training->losses) : "";
  return joined_paragraphs(
             {headline(run.job) + "\n" + backend_line(run), figures(run),
              collective ? results_table(collective->results) : "", links ? links_table(links->link_times) : "",
              losses + check_line(run.figures) + overflows_line(run.overflows) + unused_line(run.job.plan.unused),
              next_steps(run)}) +
         (run.saved ? saved_lines(*run.saved) : "");
}

}  // namespace meshwright::report
