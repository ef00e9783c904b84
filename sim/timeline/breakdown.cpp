#include "sim/timeline/breakdown.h"

#include <algorithm>
#include <limits>
#include <map>

namespace meshwright {
namespace {

struct Gap {
  Nanoseconds start = 0, end = 0;
};

struct Claim {
  Nanoseconds start = 0, end = 0;
  double* total = nullptr;
};

/// Gives each instant of the gaps to the claim on it that ends first, and returns what no claim covers.
std::vector<Gap> settle(std::vector<Gap> gaps, std::vector<Claim>& claims, double weight) {
  std::ranges::stable_sort(claims, {}, &Claim::end);
  std::vector<Gap> open;  // unclaimed, and before the end of the claim at hand
  auto gap = gaps.begin();
  for (const Claim& claim : claims) {
    for (; gap != gaps.end() && gap->end <= claim.end; ++gap) open.push_back(*gap);
    if (gap != gaps.end() && gap->start < claim.end) {
      open.push_back({gap->start, claim.end});
      gap->start = claim.end;
    }
    while (!open.empty() && open.back().end > claim.start) {
      *claim.total += weight * seconds_of(open.back().end - std::max(open.back().start, claim.start));
      open.back().end = claim.start;
      if (open.back().end <= open.back().start) open.pop_back();
    }
  }
  open.insert(open.end(), gap, gaps.end());
  return open;
}

}  // namespace

bool in_a_step(const RankTimeline& rank, const Slice& slice) {
  const auto step = std::ranges::upper_bound(rank.steps, slice.start, {}, &StepSpan::end);
  return step != rank.steps.end() && step->start <= slice.start;
}

Breakdown break_down(const RankTimeline& rank) {
  Breakdown result;
  const double weight = 1.0 / static_cast<double>(rank.steps.size());
  std::vector<Gap> gaps;
  for (const StepSpan& step : rank.steps) {
    gaps.push_back({step.start, step.end});
    result.step_s += weight * seconds_of(step.end - step.start);
  }
  std::map<std::pair<std::int32_t, CollectiveOp>, Breakdown::Communication> communications;
  std::array<std::vector<Claim>, kCategories> by_priority;
  for (const Slice& slice : rank.slices) {
    const int category = static_cast<int>(slice.category);
    std::vector<Claim>& claims = by_priority[is_compute(slice.category) ? 0 : category];
    if (slice.category != Category::kCommunication) {
      claims.push_back({slice.start, slice.end, &result.seconds[category]});
      continue;
    }
    Breakdown::Communication& row = communications[{slice.group, slice.op}];
    if (slice.waited > 0) claims.push_back({slice.start, slice.start + slice.waited, &row.waiting_s});
    claims.push_back({slice.start + slice.waited, slice.end, &row.transfer_s});
    if (!in_a_step(rank, slice)) continue;
    row.calls += weight;
    row.bytes += weight * static_cast<double>(slice.bytes);
  }
  for (std::vector<Claim>& claims : by_priority) gaps = settle(std::move(gaps), claims, weight);
  for (const Gap& gap : gaps) {
    constexpr Nanoseconds kLongestBetweenKernels = 50'000;
    result.idle_s += weight * seconds_of(gap.end - gap.start);
    if (gap.end - gap.start > kLongestBetweenKernels) result.stalled_s += weight * seconds_of(gap.end - gap.start);
  }
  for (auto& [key, row] : communications) {
    std::tie(row.group, row.op) = key;
    result.seconds[static_cast<int>(Category::kCommunication)] += row.transfer_s;
    result.waiting_s += row.waiting_s;
    result.communications.push_back(row);
  }
  return result;
}

double covered_seconds(const std::vector<const Slice*>& by_start) {
  Nanoseconds total = 0, covered = std::numeric_limits<Nanoseconds>::min();
  for (const Slice* slice : by_start) {
    if (slice->end > covered) total += slice->end - std::max(covered, slice->start);
    covered = std::max(covered, slice->end);
  }
  return seconds_of(total);
}

}  // namespace meshwright
