#include "exec/runtime/hub/loads.h"

#include <algorithm>
#include <numeric>

#include "model/plan/program_ranks.h"

namespace meshwright {

std::optional<RowLoad> row_load(const Plan& plan, const std::vector<std::vector<std::int64_t>>& totals) {
  RowLoad load;
  for (const std::vector<std::int64_t>& own : totals) {
    const double sum = std::accumulate(own.begin(), own.end(), 0.0);
    load.rows.push_back(own.empty() ? 0 : sum / static_cast<double>(own.size()));
  }
  // Ranks that share a program wait for their fullest in each kernel, whichever that is.
  double fullest = 0, mean = 0;
  for (const std::vector<Rank>& ranks : ranks_by_program(plan)) {
    for (std::size_t kernel = 0; !ranks.empty() && kernel < totals[ranks.front()].size(); ++kernel) {
      std::int64_t most = 0;
      for (const Rank rank : ranks) {
        most = std::max(most, totals[rank].at(kernel));
        mean += static_cast<double>(totals[rank][kernel]);
      }
      fullest += static_cast<double>(most * std::ssize(ranks));
    }
  }
  if (mean == 0) return std::nullopt;
  load.imbalance = fullest / mean;
  return load;
}

}  // namespace meshwright
