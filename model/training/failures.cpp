#include "model/training/failures.h"

#include <algorithm>
#include <cmath>

namespace meshwright {

// The expected time of an interval under exponential failures, which may also strike a save or a restart (Daly, "A
// higher order estimate of the optimum checkpoint interval for restart dumps", 2006).
double goodput(const FailureCosts& costs, double interval_s) {
  const double mean = costs.mtbf_s;
  return interval_s /
         (mean * std::exp((costs.restart_s + costs.load_s) / mean) * std::expm1((interval_s + costs.save_s) / mean));
}

// Goodput rises and then falls, and the best interval is shorter than the mean time between failures.
std::int64_t best_interval(const FailureCosts& costs, double step_s) {
  const auto of = [&](std::int64_t steps) { return goodput(costs, static_cast<double>(steps) * step_s); };
  std::int64_t low = 1, high = static_cast<std::int64_t>(std::clamp(costs.mtbf_s / step_s + 1, 1.0, 1e12));
  while (low < high) {
    const std::int64_t middle = low + (high - low) / 2;
    of(middle) < of(middle + 1) ? low = middle + 1 : high = middle;
  }
  return low;
}

}  // namespace meshwright
