#include "gui/models/sweep.h"

#include <algorithm>
#include <map>

#include "gui/models/job_text.h"
#include "model/base/document.h"
#include "report/figures.h"
#include "report/sweep.h"

namespace meshwright::gui {
namespace {

std::string title_of(const std::string& column) {
  static const std::map<std::string, std::string> kTitles = {{"time_s", "time"},
                                                             {"tokens_per_s", "tokens/s"},
                                                             {"mfu", "MFU"},
                                                             {"peak_bytes", "reserved"},
                                                             {"busbw", "bus bandwidth"}};
  return kTitles.contains(column) ? kTitles.at(column) : column;
}

}  // namespace

SweepTable::SweepTable(api::SweepResult its_result)
    : result(std::move(its_result)), keys(result.columns.begin(), result.columns.begin() + result.varied) {
  const std::vector<std::string> figures = report::main_figures(result);
  for (const std::string& column : figures) figure_titles.push_back(title_of(column));
  for (const Value& cells : result.rows) {
    Row row{.reason = cells["reason"].text(),
            .notes = cells["notes"].text(),
            .time_s = cells["time_s"].number(),
            .fits = cells["fits"] != Value(false)};
    for (const std::string& key : keys) row.settings.push_back(inline_yaml(cells[key]));
    for (const std::string& column : figures)
      row.figures.push_back(cells[column].is_null() ? "" : report::figure_text(column, cells[column]));
    slowest_s = std::max(slowest_s, row.time_s);
    if (row.reason.empty() && row.fits && (best < 0 || row.time_s < rows[best].time_s))
      best = static_cast<int>(rows.size());
    rows.push_back(std::move(row));
  }
}

std::vector<std::string> SweepTable::changes(const Row& row) const {
  std::vector<std::string> all;
  for (std::size_t at = 0; at < keys.size(); ++at) all.push_back(keys[at] + "=" + row.settings[at]);
  return all;
}

bool SweepTable::is_same_job(const Value& first, const Value& second) const {
  const auto rest = [&](const Value& job) {
    std::string text = to_yaml(job);
    for (const std::string& key : keys) text = with_key(text, key, "");
    return parse_document(text, {});
  };
  return rest(first) == rest(second);
}

}  // namespace meshwright::gui
