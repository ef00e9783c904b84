#include "sim/store/export.h"

#include "model/base/document.h"
#include "model/base/text.h"
#include "sim/store/store.h"

namespace meshwright {
namespace {

std::string csv_cell(const Value& value) {
  if (value.is_null()) return "";
  if (value.is_number()) return to_json(value);
  const std::string text = value.is_text() ? value.text() : to_json(value);
  const bool formula = text.find_first_of("\t\r") == 0 || trim(text).find_first_of("=+-@") == 0;
  std::string cell = formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace

std::string to_csv(const std::vector<std::string>& columns, const std::vector<Value>& rows) {
  std::string csv = join(columns, ",") + "\r\n";
  for (const Value& row : rows) {
    std::vector<std::string> cells;
    for (const std::string& key : columns) cells.push_back(csv_cell(row[key]));
    csv += join(cells, ",") + "\r\n";
  }
  return csv;
}

std::string runs_to_csv(const std::vector<RunRecord>& runs) {
  std::vector<Value> rows;
  for (const RunRecord& run : runs) rows.push_back(to_value(run));
  return to_csv(to_value({.job = Value::map(), .cluster = Value::map(), .summary = Value::map()}).keys(), rows);
}

std::string runs_to_json(const std::vector<RunRecord>& runs) {
  std::vector<std::string> rows;
  rows.reserve(runs.size());
  for (const RunRecord& run : runs) rows.push_back(to_json(to_value(run)));
  return "{\"runs\": [\n" + join(rows, ",\n") + "\n]}\n";
}

}  // namespace meshwright
