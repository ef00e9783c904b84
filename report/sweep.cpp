#include "report/sweep.h"

#include <algorithm>
#include <span>

#include "model/base/document.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/figures.h"

namespace meshwright::report {
namespace {

std::string cell_text(const Value& value) { return printable(value.is_text() ? value.text() : to_json(value)); }

/// Each once, with the first job that has it.
std::string notes_of(const api::SweepResult& result) {
  constexpr std::size_t kMostShown = 8;
  Named<std::vector<const Value*>> notes;
  for (const Value& row : result.rows) {
    for (const std::string_view note : split(row["notes"].text(), '\n')) {
      if (note.empty()) continue;
      const auto known =
          std::ranges::find(notes, note, [](const auto& entry) { return std::string_view(entry.first); });
      if (known != notes.end()) {
        known->second.push_back(&row);
      } else if (notes.size() <= kMostShown) {
        notes.emplace_back(note, std::vector{&row});
      }
    }
  }
  std::string text;
  for (std::size_t i = 0; i < std::min(notes.size(), kMostShown); ++i) {
    const auto& [note, rows] = notes[i];
    std::vector<std::string> first;
    for (const std::string& key : std::span(result.columns).first(result.varied))
      first.push_back(key + "=" + cell_text((*rows.front())[key]));
    const std::string others = rows.size() > 1 ? fmt::format(" and {} more", format_count(std::ssize(rows) - 1)) : "";
    text += (rows.size() < result.rows.size() ? fmt::format("With {}{}: ", join(first, " "), others) : "") +
            printable(note) + "\n";
  }
  return notes.size() > kMostShown ? text + "There are more notes, which -o saves with their rows.\n" : text;
}

}  // namespace

std::vector<std::string> main_figures(const api::SweepResult& result) {
  std::vector<std::string> figures = {"time_s",     "tokens_per_s", "mfu",  "bubble", "busbw",
                                      "peak_bytes", "fits",         "days", "cost",   "goodput"};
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
    for (const std::string& key : varied) cells.push_back(cell_text(row[key]));
    for (const std::string& key : figures) cells.push_back(row[key].is_null() ? "" : figure_text(key, row[key]));
    cells.push_back(printable(row["reason"].text()));
  }
  const auto valid = std::ranges::count_if(result.rows, [](const Value& row) { return row["valid"].flag(); });
  return format_table(rows, std::string(varied.size(), 'l') + std::string(figures.size(), 'r')) +
         (result.rows.size() > most_rows
              ? fmt::format("  and {} more\n", format_count(std::ssize(result.rows) - std::ssize(rows) + 1))
              : "") +
         fmt::format("\n{}, {} of them valid, in {}.\n", format_count(std::ssize(result.rows), "job"),
                     format_count(valid), format_seconds(result.wall_s)) +
         notes_of(result);
}

}  // namespace meshwright::report
