#include "api/compare.h"

#include "cli/report/collective_report.h"
#include "cli/report/figures.h"
#include "cli/request.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"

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
           (differences.size() > rows ? faint(fmt::format("  and {} more", differences.size() - rows)) + "\n" : "");
  }
};

std::string describe(const RunRecord& run) {
  return printable(fmt::format("run {}: {}, {} on {}{}", run.id, run.name, run.mode, run.cluster_name,
                               run.label.empty() ? "" : ", " + run.label));
}

std::string comparison_text(const RunRecord& first, const RunRecord& second, const Comparison& comparison,
                            std::size_t rows) {
  const bool predicted = first.mode == "simulated" && second.mode == "executed";
  const Columns columns{predicted ? "predicted" : fmt::format("run {}", first.id),
                        predicted ? "measured" : fmt::format("run {}", second.id), rows};
  // Of two sweeps, only the sizes that both have count.
  const auto figures = [](Value summary, double time_s) {
    if (summary.contains("results")) summary.set("time_s", time_s);
    return summary;
  };
  std::string totals = figures_side_by_side(columns.first, figures(first.summary, comparison.first_s), columns.second,
                                            figures(second.summary, comparison.second_s));
  if (comparison.spread_s > 0)
    totals += fmt::format("  The middle half of the measured steps spans {}.\n", format_seconds(comparison.spread_s));
  return joined_paragraphs(
      {bold(describe(first)) + "\n" + bold(describe(second)), totals,
       comparison.kinds.empty()
           ? ""
           : faint("Times are a rank's, without what its ops waited for late peers; the last column has that."),
       columns.table("by size", comparison.sizes), columns.table("by op kind", comparison.kinds),
       columns.table("by stage and phase", comparison.labels),
       columns.table("by rank: kernels and copies", comparison.ranks), columns.table("by link", comparison.links),
       columns.table("ops that differ most", comparison.ops), printable(comparison.cause)});
}

Outcome compare(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.empty() || words.size() > 2) throw InputError("command line: expected `compare ID [ID]`");
  auto request = request_from_options<api::CompareRequest>(arguments);
  request.run = words.front();
  if (words.size() == 2) request.other = words.back();
  const auto rows = static_cast<std::size_t>(arguments["--top"].integer_or(kRowsShown, 1));
  Progress line;
  const api::CompareResult result = api::compare(request, terminal_context(line));
  return {to_value(result), result.sweep
                                ? joined_paragraphs({bold(describe(result.second)),
                                                     results_table(result.sweep->results), result.sweep->cause})
                                : comparison_text(*result.first, result.second, *result.comparison, rows)};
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
