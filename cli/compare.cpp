#include <cmath>

#include "cli/find_run.h"
#include "cli/job_input.h"
#include "cli/report/collective_report.h"
#include "cli/report/figures.h"
#include "cli/terminal.h"
#include "model/base/statistics.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/compare/comparison.h"
#include "sim/kinds/collective.h"
#include "sim/store/store.h"

namespace meshwright::cli {
namespace {

constexpr std::int64_t kRowsShown = 5;

// A measurement goes second, beside its prediction.
std::pair<RunId, RunId> with_its_counterpart(const Store& store, const RunRecord& run) {
  if (run.prediction_id) return {*run.prediction_id, run.id};
  for (const RunRecord& other : store.list({.mode = run.mode == "simulated" ? "executed" : "simulated"})) {
    if (other.plan_hash != run.plan_hash || !other.failure.empty()) continue;
    return run.mode == "simulated" ? std::pair(run.id, other.id) : std::pair(other.id, run.id);
  }
  throw InputError("run {} has no {} of the same plan; name a second run to compare it with", run.id,
                   run.mode == "simulated" ? "measurement" : "prediction");
}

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
           (differences.size() > rows ? faint(fmt::format("  and {} more", differences.size() - rows)) + "\n" : "");
  }
};

std::string describe(const RunRecord& run) {
  return printable(fmt::format("run {}: {}, {} on {}{}", run.id, run.name, run.mode, run.cluster_name,
                               run.label.empty() ? "" : ", " + run.label));
}

Outcome log_beside_predictions(const RunRecord& run) {
  const Value results = beside_predictions(run);
  std::vector<double> errors;
  for (const Value& row : results.items()) {
    if (row["time_s"].number() > 0)
      errors.push_back(std::abs(row["predicted_time_s"].number() / row["time_s"].number() - 1));
  }
  const std::string cause = fmt::format(
      "The predictions are off by {:.1f}% at the median and {:.1f}% at most. `calibrate` fits a cluster to such runs.",
      100 * median(errors), 100 * quantile(errors, 1));
  return {Value::map({{"second_id", run.id}, {"results", results}, {"median_error", median(errors)}, {"cause", cause}}),
          joined_paragraphs({bold(describe(run)), results_table(results), cause})};
}

Outcome compare(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.empty() || words.size() > 2) throw InputError("command line: expected `compare ID [ID]`");
  const Store store(store_path(arguments), Store::Access::kRead);
  const RunRecord named = find_run(store, words.front());
  if (words.size() == 1 && named.mode == "imported") return log_beside_predictions(named);
  const auto ids =
      words.size() == 2 ? std::pair(named.id, find_run(store, words.back()).id) : with_its_counterpart(store, named);
  const LoadedRun first = load_run(store, ids.first);
  const LoadedRun second = load_run(store, ids.second);
  const Comparison comparison = compare_runs(first, second);

  const bool predicted = first.record.mode == "simulated" && second.record.mode == "executed";
  const Columns columns{predicted ? "predicted" : fmt::format("run {}", ids.first),
                        predicted ? "measured" : fmt::format("run {}", ids.second),
                        static_cast<std::size_t>(arguments["--top"].integer_or(kRowsShown, 1))};
  // Of two sweeps, only the sizes that both have count.
  const auto figures = [](Value summary, double time_s) {
    if (summary.contains("results")) summary.set("time_s", time_s);
    return summary;
  };
  std::string totals = figures_side_by_side(columns.first, figures(first.record.summary, comparison.first_s),
                                            columns.second, figures(second.record.summary, comparison.second_s));
  if (comparison.spread_s > 0)
    totals += fmt::format("  The middle half of the measured steps spans {}.\n", format_seconds(comparison.spread_s));
  Outcome outcome{.json = Value::map({{"first_id", ids.first}, {"second_id", ids.second}})};
  outcome.json.merge(to_value(comparison));
  outcome.text = joined_paragraphs(
      {bold(describe(first.record)) + "\n" + bold(describe(second.record)), totals,
       comparison.kinds.empty()
           ? ""
           : faint("Times are a rank's, without what its ops waited for late peers; the last column has that."),
       columns.table("by size", comparison.sizes), columns.table("by op kind", comparison.kinds),
       columns.table("by stage and phase", comparison.labels),
       columns.table("by rank: kernels and copies", comparison.ranks), columns.table("by link", comparison.links),
       columns.table("ops that differ most", comparison.ops), printable(comparison.cause)});
  return outcome;
}

const Registration kCompare({
    .name = "compare",
    .position = 70,
    .summary = "Set a run beside its prediction, or beside another run, and find why they differ",
    .words = "ID [ID]; an ID may also be a label, or last",
    .options = {{"--top", "Rows to show in each table", Option::Takes::kOne, "N"}},
    .examples = {"meshwright compare last", "meshwright compare 12 31 --top 20"},
    .run = compare,
});

}  // namespace
}  // namespace meshwright::cli
