#include "report/collective.h"

#include "model/base/table.h"
#include "model/base/units.h"

namespace meshwright::report {

std::string results_table(const Value& results) {
  if (results.size() == 0) return "";
  const bool compared = results.items().front().contains("predicted_time_s");
  const bool explained = results.items().front().contains("algorithm");
  std::vector<std::vector<std::string>> rows = {{"size (B)", "time (us)", "algbw (GB/s)", "busbw (GB/s)"}};
  if (compared) rows[0].insert(rows[0].end(), {"predicted (us)", "error"});
  if (explained) rows[0].insert(rows[0].end(), {"algorithm", "limited by"});
  const auto fixed = [](double number) { return fmt::format("{:.2f}", number); };
  for (const Value& result : results.items()) {
    const double seconds = result["time_s"].number();
    const double predicted_s = result["predicted_time_s"].number();
    auto& row = rows.emplace_back();
    row = {std::to_string(result["bytes"].integer()), fixed(seconds * 1e6), fixed(result["algbw"].number() / 1e9),
           fixed(result["busbw"].number() / 1e9)};
    if (compared) row.insert(row.end(), {fixed(predicted_s * 1e6), format_change(seconds, predicted_s)});
    if (explained) row.insert(row.end(), {result["algorithm"].text(), result["limit"].text()});
  }
  return format_table(rows, compared ? "rrrrrr" : "rrrr");
}

std::string collective_sim_report(const Planned& /*planned*/, const Prediction& prediction) {
  return results_table(prediction.figures.value()["results"]);
}

}  // namespace meshwright::report
