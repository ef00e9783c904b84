#include "api/compare.h"

#include "cli/request.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "report/collective.h"
#include "report/figures.h"
#include "report/style.h"
#include "report/trace.h"
#include "sim/compare/imported.h"
#include "sim/store/run_summary.h"

namespace meshwright::cli {
namespace {

constexpr std::int64_t kRowsShown = 5;

struct Columns {
  std::string first;
  std::string second;
  std::size_t rows = 0;

  std::string table(const std::string& title, const std::vector<Difference>& differences) const {
    if (differences.empty()) return "";
    std::vector<std::vector<std::string>> cells{{title, first, second, "change", "spread", "waited"}};
    for (std::size_t i = 0; i < std::min(rows, differences.size()); ++i) {
      const auto& [name, before, after, rank, op, slowdown] = differences[i];
      const double spread = std::max(before.spread_s, after.spread_s);
      cells.push_back({printable(name), format_seconds(before.own_s), format_seconds(after.own_s),
                       format_change(before.own_s, after.own_s), spread > 0 ? format_seconds(spread) : "",
                       before.waited_s + after.waited_s > 0
                           ? format_seconds(before.waited_s) + " -> " + format_seconds(after.waited_s)
                           : ""});
    }
    return format_table(cells, "lrrrrr") +
           (differences.size() > rows ? report::faint(fmt::format("  and {} more", differences.size() - rows)) + "\n"
                                      : "");
  }
};

std::string describe(const RunRecord& run) {
  if (run.id == 0) return printable(fmt::format("{}, predicted on {}", run.name, run.cluster_name));
  return printable(fmt::format("run {}: {}, {} on {}{}", run.id, run.name, run.mode, run.cluster_name,
                               run.label.empty() ? "" : ", " + run.label));
}

std::string comparison_text(const RunRecord& first, const RunRecord& second, const Comparison& comparison,
                            std::size_t rows) {
  const bool predicted = first.mode == "simulated" && second.mode == "executed";
  const Columns columns{predicted ? "predicted" : fmt::format("run {}", first.id),
                        predicted ? "measured" : fmt::format("run {}", second.id), rows};
  // Of two sweeps, only the sizes that both have count.
  const auto figures = [](const RunRecord& run, double time_s) {
    Value summary = run.summary;
    if (!read_summary(run).results.empty()) summary.set("time_s", time_s);
    return summary;
  };
  std::string totals = report::figures_side_by_side(columns.first, figures(first, comparison.first_s), columns.second,
                                                    figures(second, comparison.second_s));
  if (comparison.spread_s > 0)
    totals += fmt::format("  The middle half of the measured steps spans {}.\n", format_seconds(comparison.spread_s));
  return report::joined_paragraphs(
      {report::bold(describe(first)) + "\n" + report::bold(describe(second)), totals,
       comparison.kinds.empty()
           ? ""
           : report::faint("Times are a rank's, without what its ops waited for late peers; the last column has that."),
       columns.table("by size", comparison.sizes), columns.table("by op kind", comparison.kinds),
       columns.table("by stage and phase", comparison.labels),
       columns.table("by rank: kernels and copies", comparison.ranks), columns.table("by link", comparison.links),
       columns.table("ops that differ most", comparison.ops), printable(comparison.cause)});
}

std::string imported_text(const api::CompareResult& result) {
  const Comparison& comparison = *result.comparison;
  const bool predicted = result.first->mode == "simulated";
  const std::string first = predicted ? "predicted" : fmt::format("run {}", result.first->id);
  const std::string second = predicted ? "measured" : fmt::format("run {}", result.second.id);
  const auto figures = [](const RunRecord& run, double time_s, std::optional<double> mfu) {
    return Value::map({{"time_s", time_s},
                       {"mfu", mfu ? Value(*mfu) : Value()},
                       {"peak_bytes", record::write(read_summary(run).peak_bytes)}});
  };
  const std::optional<Walk>& walk = comparison.walk;
  return report::joined_paragraphs(
      {report::bold(describe(*result.first)) + "\n" + report::bold(describe(result.second)),
       report::figures_side_by_side(first, figures(*result.first, comparison.first_s, result.predicted_mfu), second,
                                    figures(result.second, comparison.second_s, result.measured_mfu)),
       walk ? report::walk_table(*walk, first, second) + report::note_lines(walk->notes) : "",
       printable(comparison.cause + (walk && !walk->advice.empty() ? "\n" + walk->advice : ""))});
}

Outcome compare(const Arguments& arguments) {
  auto request = request_from_options<api::CompareRequest>(arguments);
  // The first word names a run, whose label may hold a = too, and so does the second unless there is a job to change.
  std::vector<std::string> words;
  for (const std::string& word : arguments.words) {
    const bool changes_job = !words.empty() && is_override(word) &&
                             (request.job || request.storage.read().list({.label = word, .limit = 1}).empty());
    (changes_job ? request.changes.overrides : words).push_back(word);
  }
  if (words.empty() || words.size() > 2)
    throw InputError("command line: expected `compare ID [ID]`, or `compare ID --job JOB [key=value ...]`");
  request.run = words.front();
  if (words.size() == 2) request.other = words.back();
  const auto rows = static_cast<std::size_t>(arguments["--top"].integer_or(kRowsShown, 1));
  Progress line;
  const api::CompareResult result = api::compare(request, terminal_context(line));
  if (result.first && (is_imported_training(*result.first) || is_imported_training(result.second)))
    return {to_value(result), imported_text(result)};
  return {to_value(result),
          result.sweep ? report::joined_paragraphs({report::bold(describe(result.second)),
                                                    report::results_table(result.sweep->results), result.sweep->cause})
                       : comparison_text(*result.first, result.second, *result.comparison, rows)};
}

const Registration kCompare({
    .name = "compare",
    .position = 70,
    .summary = "Set a run beside its prediction, or beside another run, and find why they differ",
    .words = "ID [ID] [key=value ...]; an ID may also be a label, or last",
    .options = {{"--job", "Set the run beside this job's prediction", Option::Takes::kOne, "JOB"},
                {"--top", "Rows to show in each table", Option::Takes::kOne, "N"}},
    .examples = {"meshwright compare last", "meshwright compare 12 31 --top 20",
                 "meshwright compare last --job job.yaml"},
    .run = compare,
});

}  // namespace
}  // namespace meshwright::cli
