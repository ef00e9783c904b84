#include "report/search.h"

#include <algorithm>
#include <cmath>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/style.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string budget_cell(const FoundLayout& layout, std::string_view key) {
  const Value& figure = layout.budget[key];
  if (figure.is_null()) return "";
  return figure.number() < 1000 ? fmt::format("{:.3g}", figure.number())
                                : format_count(std::llround(std::min(figure.number(), 1e18)));
}

std::string best_table(const SearchResult& result) {
  Rows rows = {{"", "time", "behind", "MFU", "peak", "spare", "layout"}};
  for (const FoundLayout& layout : result.best) {
    const bool first = rows.size() == 1;
    rows.push_back({fmt::format("{}{}", rows.size(), layout.too_close ? "*" : " "), format_seconds(layout.time_s),
                    first ? "" : format_change(result.best.front().time_s, layout.time_s), percent(layout.mfu),
                    format_bytes(layout.peak_bytes), format_bytes(layout.spare_bytes), printable(layout.name)});
  }
  std::string text = format_table(rows, "rrrrrrl");
  if (result.best.size() > 1 && result.best[1].too_close) {
    text += faint(fmt::format("  * Too close to call: against measured runs, a lead is typically off by {}.",
                              percent(result.margin))) +
            "\n";
  }
  return text;
}

std::string front_table(const SearchResult& result) {
  if (result.front.size() < 2) return "";
  Rows rows = {{"peak", "time", "behind", "layout"}};
  for (std::size_t i = 1; i < result.front.size(); ++i) {
    const FoundLayout& layout = result.front[i];
    rows.push_back({format_bytes(layout.peak_bytes), format_seconds(layout.time_s),
                    format_change(result.front.front().time_s, layout.time_s), printable(layout.name)});
  }
  return "The fastest with less memory:\n" + format_table(rows, "rrrl");
}

std::string budget_line(const FoundLayout& layout) {
  if (layout.budget.is_null()) return "";
  const std::string cost = budget_cell(layout, "cost");
  return fmt::format("The budget takes the winner {} days and {} GPU hours{}.\n", budget_cell(layout, "days"),
                     budget_cell(layout, "gpu_hours"), cost.empty() ? "" : ", and costs " + cost);
}

std::string miss_text(const SearchResult& result) {
  if (!result.nearest_miss) return "No layout that fits had been found.\n";
  std::string text = fmt::format("{} The nearest miss is {} short: {}.\n", bad("Nothing fits."),
                                 format_bytes(result.headroom_bytes - result.nearest_miss->spare_bytes),
                                 printable(result.nearest_miss->name));
  if (!result.on_fewest_gpus)
    return result.complete ? text + "More GPUs do not help, with the keys that the job gives.\n" : text;
  const FoundLayout& layout = *result.on_fewest_gpus;
  return text + fmt::format("gpus={} would do, at {} a step: {}.\n", layout.gpus(), format_seconds(layout.time_s),
                            printable(layout.name));
}

std::string notes_text(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += faint(printable(note)) + "\n";
  return text;
}

std::string single_report(const SearchResult& result) {
  const std::string covered = result.complete
                                  ? format_count(result.layouts, "layout")
                                  : fmt::format("{} {} of {}", bad("Stopped early:"), format_count(result.covered),
                                                format_count(result.layouts, "layout"));
  const std::string head = fmt::format("{}\n{} covered and {} simulated in {}.\n",
                                       bold(printable(fmt::format("{} of {}, with {}", format_count(result.gpus, "GPU"),
                                                                  result.cluster, result.framework))),
                                       covered, format_count(result.simulated), format_seconds(result.wall_s));
  if (result.best.empty()) return joined_paragraphs({head, miss_text(result), notes_text(result.notes)});
  return joined_paragraphs({head, best_table(result),
                            (result.why.empty() ? "" : printable(result.why) + "\n") + budget_line(result.best.front()),
                            front_table(result), notes_text(result.notes)});
}

std::string sweep_report(const std::vector<SearchResult>& results) {
  Rows rows = {{"cluster", "GPUs", "time", "MFU", "days", "GPU hours", "cost", "best layout"}};
  std::vector<std::string> notes;
  for (const SearchResult& result : results) {
    std::vector<std::string>& row = rows.emplace_back(rows.front().size());
    row[0] = printable(result.cluster);
    row[1] = format_count(result.gpus);
    row.back() = !result.complete ? "stopped early" : result.layouts == 0 ? "no valid layout" : "nothing fits";
    for (const std::string& note : result.notes) {
      if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
    }
    if (result.best.empty()) continue;
    const FoundLayout& best = result.best.front();
    row = {row[0],
           row[1],
           format_seconds(best.time_s),
           percent(best.mfu),
           budget_cell(best, "days"),
           budget_cell(best, "gpu_hours"),
           budget_cell(best, "cost"),
           printable(best.name) + (result.complete ? "" : " (stopped early)")};
  }
  std::string alignment = "lrrrrrrl";
  for (std::ptrdiff_t column = std::ssize(alignment) - 1; column >= 0; --column) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return !row[column].empty(); })) continue;
    for (std::vector<std::string>& row : rows) row.erase(row.begin() + column);
    alignment.erase(column, 1);
  }
  if (std::count(rows.front().begin(), rows.front().end(), "days") == 0)
    notes.emplace_back("budget.tokens=1T budget.gpu_hour_price=2.5 adds days and cost.");
  return joined_paragraphs({format_table(rows, alignment), notes_text(notes)});
}

std::string measured_report(const std::vector<api::MeasuredLayout>& measured) {
  Rows rows = {{"", "measured", "predicted", "its place", "compute", "run", "layout"}};
  for (const api::MeasuredLayout& run : measured) {
    rows.push_back({std::to_string(rows.size()), format_seconds(run.measured_time_s), format_seconds(run.layout.time_s),
                    std::to_string(run.predicted_place), run.compute, run.run_id ? std::to_string(*run.run_id) : "",
                    printable(run.layout.name)});
  }
  return measured.empty() ? "" : bold("Ranked by measurement:") + "\n" + format_table(rows, "rrrrlrl");
}

}  // namespace

std::string search_report(const api::SearchAnswer& answer) {
  if (!answer.sweep.empty()) return sweep_report(answer.sweep);
  return joined_paragraphs({single_report(answer.found), answer.measured ? measured_report(*answer.measured) : "",
                            answer.error.empty() ? "" : bad(printable(answer.error))});
}

}  // namespace meshwright::report
