#include "model/collective/results.h"

namespace meshwright {

CollectiveResult result_row(CollectiveOp op, Rank ranks, std::int64_t bytes, double seconds) {
  const double algbw = seconds > 0 ? static_cast<double>(bytes) / seconds : 0;
  return {std::string(name_of(op)), bytes, seconds, algbw, algbw * bus_factor(op, ranks)};
}

std::vector<CollectiveResult> measured_results(const Plan& plan, const Trace& trace) {
  const CollectiveJob job = read_collective_job(Field(plan.job));
  std::vector<CollectiveResult> results;
  for (std::size_t op = 0; op < job.sizes.size(); ++op) {
    double nanoseconds = 0;
    for (const RankTrace& ranks : trace.classes) {
      nanoseconds +=
          static_cast<double>(ranks.end.at(op) - ranks.start.at(op)) * static_cast<double>(ranks.ranks.size());
    }
    results.push_back(result_row(job.op, job.ranks, job.sizes[op], nanoseconds * 1e-9 / job.ranks));
  }
  return results;
}

}  // namespace meshwright
