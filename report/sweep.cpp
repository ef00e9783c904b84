#include "report/sweep.h"

#include <algorithm>

#include "model/base/document.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/figures.h"

namespace meshwright::report {

std::vector<std::string> main_figures(const api::SweepResult& result) {
  std::vector<std::string> figures = {"time_s", "tokens_per_s", "mfu", "bubble", "busbw", "peak_bytes", "fits"};
  std::erase_if(figures, [&](const std::string& key) { return std::ranges::count(result.columns, key) == 0; });
  return figures;
}

std::string sweep_table(const api::SweepResult& result, std::size_t most_rows) {
  const std::vector<std::string> varied(result.columns.begin(), result.columns.begin() + result.varied);
  const std::vector<std::string> figures = main_figures(result);
  std::vector<std::vector<std::string>> rows = {varied};
  rows[0].insert(rows[0].end(), figures.begin(), figures.end());
  for (const Value& row : result.rows) {
    if (rows.size() > most_rows) break;
    std::vector<std::string>& cells = rows.emplace_back();
    for (const std::string& key : varied)
      cells.push_back(printable(row[key].is_text() ? row[key].text() : to_json(row[key])));
    for (const std::string& key : figures) cells.push_back(row[key].is_null() ? "" : figure_text(key, row[key]));
    cells.push_back(printable(row["reason"].text()));
  }
  const auto valid = std::ranges::count_if(result.rows, [](const Value& row) { return row["valid"].flag(); });
  return format_table(rows, std::string(varied.size(), 'l') + std::string(figures.size(), 'r')) +
         (result.rows.size() > most_rows
              ? fmt::format("  and {} more\n", format_count(std::ssize(result.rows) - std::ssize(rows) + 1))
              : "") +
         fmt::format("\n{}, {} of them valid, in {}.\n", format_count(std::ssize(result.rows), "job"),
                     format_count(valid), format_seconds(result.wall_s));
}

}  // namespace meshwright::report
