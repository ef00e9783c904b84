#include "model/collective/results.h"

#include "model/base/table.h"

namespace meshwright {

Value result_row(CollectiveOp op, Rank ranks, std::int64_t bytes, double seconds) {
  const double algbw = seconds > 0 ? static_cast<double>(bytes) / seconds : 0;
  return Value::map({{"op", name_of(op)},
                     {"bytes", bytes},
                     {"time_s", seconds},
                     {"algbw", algbw},
                     {"busbw", algbw * bus_factor(op, ranks)}});
}

Value measured_results(const Plan& plan, const Trace& trace) {
  const CollectiveJob job = read_collective_job(Field(plan.job));
  Value results = Value::list();
  for (std::size_t op = 0; op < job.sizes.size(); ++op) {
    double nanoseconds = 0;
    for (const RankTrace& ranks : trace.classes) {
      nanoseconds +=
          static_cast<double>(ranks.end.at(op) - ranks.start.at(op)) * static_cast<double>(ranks.ranks.size());
    }
    results.push(result_row(job.op, job.ranks, job.sizes[op], nanoseconds * 1e-9 / job.ranks));
  }
  return results;
}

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
    if (compared)
      row.insert(row.end(), {fixed(predicted_s * 1e6), fmt::format("{:+.1f}%", 100 * (predicted_s / seconds - 1))});
    if (explained) row.insert(row.end(), {result["algorithm"].text(), result["limit"].text()});
  }
  return format_table(rows, compared ? "rrrrrr" : "rrrr");
}

}  // namespace meshwright
