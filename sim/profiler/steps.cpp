#include "sim/profiler/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "model/base/statistics.h"
#include "model/base/units.h"

namespace meshwright::profiler {
namespace {

constexpr double kLeastShareOfWork = 0.5;
constexpr double kWarmUpSlowdown = 1.25;

}  // namespace

std::vector<StepSpan> device_steps(const std::vector<StepSpan>& host_steps, const std::vector<Issued>& work,
                                   std::vector<std::string>& notes) {
  auto next = work.begin();
  Nanoseconds busy_until = std::numeric_limits<Nanoseconds>::min();
  const auto reach = [&](Nanoseconds host_time) {
    for (; next != work.end() && next->issued < host_time; ++next) {
      if (is_compute(next->slice.category)) busy_until = std::max(busy_until, next->slice.end);
    }
    return busy_until = std::max(busy_until, host_time);
  };
  std::vector<StepSpan> steps;
  std::vector<double> counts;
  for (const StepSpan& host : host_steps) {
    Nanoseconds start = reach(host.start);
    const auto first = next;
    // The device may still be busy with kernels from before the profiler started.
    if (first == work.begin() && first != work.end() && first->issued < host.end)
      start = busy_until += std::max<Nanoseconds>(0, first->slice.start - first->issued);
    const Nanoseconds end = reach(host.end);
    if (next == first || end <= start) continue;
    steps.push_back({host.number, start, end});
    counts.push_back(static_cast<double>(next - first));
  }
  const double usual = median(counts);
  std::vector<StepSpan> whole;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (counts[i] >= kLeastShareOfWork * usual) whole.push_back(steps[i]);
  }
  if (!whole.empty() && whole.size() < host_steps.size()) {
    notes.push_back(fmt::format("left out {} of {}, for the trace holds little or none of that work",
                                format_count(std::ssize(host_steps) - std::ssize(whole), "step"), host_steps.size()));
  }
  return whole;
}

void keep_steady_steps(Timeline& timeline, std::vector<std::string>& notes) {
  std::map<std::int64_t, std::size_t> holders;
  for (const RankTimeline& rank : timeline.ranks) {
    for (const StepSpan& step : rank.steps) ++holders[step.number];
  }
  std::erase_if(holders, [&](const auto& step) { return step.second < timeline.ranks.size(); });
  if (holders.empty()) {
    notes.emplace_back("the ranks have no step in common, so the files may come from different runs");
    return;
  }
  for (RankTimeline& rank : timeline.ranks)
    std::erase_if(rank.steps, [&](const StepSpan& step) { return !holders.contains(step.number); });
  const std::vector<double> times = step_times(timeline);
  if (times.size() < 3 || times.front() <= kWarmUpSlowdown * median({times.begin() + 1, times.end()})) return;
  const std::int64_t first = holders.begin()->first;
  notes.push_back(fmt::format("step {} took {}, and is left out as warm-up", first, format_seconds(times.front())));
  for (RankTimeline& rank : timeline.ranks)
    std::erase_if(rank.steps, [&](const StepSpan& step) { return step.number == first; });
}

}  // namespace meshwright::profiler
