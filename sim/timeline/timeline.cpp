#include "sim/timeline/timeline.h"

#include <map>

namespace meshwright {

std::string_view name_of(Category category) {
  constexpr std::string_view kNames[kCategories] = {"matmuls",       "attention", "other kernels", "optimizer",
                                                    "communication", "copies",    "data loading",  "host"};
  return kNames[static_cast<int>(category)];
}

std::vector<double> step_times(const Timeline& timeline) {
  std::map<std::int64_t, std::pair<double, int>> sums;
  for (const RankTimeline& rank : timeline.ranks) {
    for (const StepSpan& step : rank.steps) {
      sums[step.number].first += seconds_of(step.end - step.start);
      ++sums[step.number].second;
    }
  }
  std::vector<double> times;
  times.reserve(sums.size());
  for (const auto& [number, sum] : sums) times.push_back(sum.first / sum.second);
  return times;
}

}  // namespace meshwright
