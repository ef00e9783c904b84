#include "model/collective/results.h"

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

}  // namespace meshwright
