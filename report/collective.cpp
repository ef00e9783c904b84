#include "report/collective.h"

#include "model/base/table.h"
#include "model/base/units.h"

namespace meshwright::report {

std::string results_table(const std::vector<CollectiveResult>& results) {
  if (results.empty()) return "";
  const bool compared = results.front().predicted_time_s.has_value();
  const bool explained = !results.front().algorithm.empty();
  std::vector<std::vector<std::string>> rows = {{"size (B)", "time (us)", "algbw (GB/s)", "busbw (GB/s)"}};
  if (compared) rows[0].insert(rows[0].end(), {"predicted (us)", "error"});
  if (explained) rows[0].insert(rows[0].end(), {"algorithm", "limited by"});
  const auto fixed = [](double number) { return fmt::format("{:.2f}", number); };
  for (const CollectiveResult& result : results) {
    const double seconds = result.time_s;
    const double predicted_s = result.predicted_time_s.value_or(0);
    auto& row = rows.emplace_back();
    row = {std::to_string(result.bytes), fixed(seconds * 1e6), fixed(result.algbw / 1e9),
           fixed(result.busbw.value_or(0) / 1e9)};
    if (compared) row.insert(row.end(), {fixed(predicted_s * 1e6), format_change(seconds, predicted_s)});
    if (explained) row.insert(row.end(), {result.algorithm, result.limit});
  }
  return format_table(rows, compared ? "rrrrrr" : "rrrr");
}

std::string collective_sim_report(const Planned& /*planned*/, const Prediction& prediction) {
  return results_table(prediction.figures.get<CollectiveFigures>().results);
}

}  // namespace meshwright::report
