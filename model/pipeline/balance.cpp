#include "model/pipeline/balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace meshwright {
namespace {

using Sums = std::vector<std::int64_t>;

/// Running totals in whole units, so that equal costs compare as equal. Free items count a little, and so spread out.
Sums running_totals(const std::vector<double>& costs) {
  const double most = *std::max_element(costs.begin(), costs.end());
  Sums sums = {0};
  for (const double cost : costs) sums.push_back(sums.back() + 1 + (most > 0 ? std::llround(cost / most * 1e9) : 0));
  return sums;
}

/// The earliest that each run can start if it and those after it cost at most `cap` each.
std::vector<std::int32_t> earliest_starts(const Sums& sums, std::int32_t parts, std::int64_t cap) {
  std::vector<std::int32_t> starts(parts + 1, static_cast<std::int32_t>(sums.size()) - 1);
  for (std::int32_t part = parts - 1; part >= 0; --part) {
    const auto start = std::lower_bound(sums.begin(), sums.end(), sums[starts[part + 1]] - cap);
    starts[part] = static_cast<std::int32_t>(start - sums.begin());
  }
  return starts;
}

bool fits_in_runs(const Sums& sums, std::int32_t parts, std::int64_t cap) {
  std::size_t end = sums.size() - 1;
  for (std::int32_t part = 0; part < parts && end > 0; ++part) {
    for (const std::int64_t least = sums[end] - cap; end > 0 && sums[end - 1] >= least;) --end;
  }
  return end == 0;
}

std::int64_t least_cap(const Sums& sums, std::int32_t parts) {
  std::int64_t largest = 0;
  for (std::size_t i = 1; i < sums.size(); ++i) largest = std::max(largest, sums[i] - sums[i - 1]);
  std::int64_t low = std::max(largest, sums.back() / parts);
  if (fits_in_runs(sums, parts, low)) return low;
  std::int64_t high = sums.back() / parts + largest;
  while (low < high) {
    const std::int64_t cap = std::midpoint(low, high);
    if (fits_in_runs(sums, parts, cap)) {
      high = cap;
    } else {
      low = cap + 1;
    }
  }
  return low;
}

/// An even share of what is left. A last item above that, as a head often is, takes a run to itself.
std::int64_t fair_share(const Sums& sums, std::int32_t first, std::int32_t parts) {
  const std::int64_t left = sums.back() - sums[first];
  const std::int64_t last = sums.back() - sums[sums.size() - 2];
  return std::min(left / parts, (left - last) / (parts - 1));
}

}  // namespace

std::vector<std::int32_t> balance_runs(const std::vector<double>& costs, std::int32_t parts) {
  const auto count = static_cast<std::int32_t>(costs.size());
  const Sums sums = running_totals(costs);
  const std::int64_t cap = least_cap(sums, parts);
  const std::vector<std::int32_t> earliest = earliest_starts(sums, parts, cap);
  std::vector<std::int32_t> starts = {0};
  for (std::int32_t part = 1; part < parts; ++part) {
    const std::int32_t first = starts.back();
    const std::int64_t goal = sums[first] + fair_share(sums, first, parts - part + 1);
    std::int32_t end = std::max(first + 1, earliest[part]);
    while (end < count - (parts - part) && sums[end + 1] - sums[first] <= cap &&
           sums[end + 1] - goal < goal - sums[end]) {
      ++end;
    }
    starts.push_back(end);
  }
  starts.push_back(count);
  return starts;
}

}  // namespace meshwright
