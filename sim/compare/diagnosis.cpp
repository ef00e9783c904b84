#include "sim/compare/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "model/base/statistics.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

constexpr double kSameWithin = 0.02;
// A suspect slowed by this much more than its like did, and by enough to explain this share of the change. A
// smaller slowdown counts where no other has slowed at all.
constexpr double kStandsOut = 1.25;
constexpr double kExplains = 0.25;

const Difference* outlier(const std::vector<Difference>& rows, double change_s) {
  const Difference* worst = nullptr;
  const auto comparable = [](const Difference& row) { return row.rank != kNone && row.first.own_s > 0; };
  for (const Difference& row : rows) {
    if (!comparable(row) || row.change_s() < kExplains * change_s) continue;
    if (worst == nullptr || row.slowdown > worst->slowdown) worst = &row;
  }
  std::vector<double> others;
  for (const Difference& row : rows) {
    if (comparable(row) && &row != worst) others.push_back(row.slowdown);
  }
  if (worst == nullptr || others.empty()) return nullptr;
  const double usual = median(others), excess_s = worst->first.own_s * (worst->slowdown - usual);
  const bool alone = std::ranges::max(others) < usual + (worst->slowdown - usual) / 4 && usual < 1 + kSameWithin;
  return worst->slowdown > kStandsOut * usual || (alone && excess_s > change_s / 2) ? worst : nullptr;
}

std::string host_of(Rank rank, const Trace& trace) {
  for (const RankTrace& ranks : trace.classes) {
    if (std::find(ranks.ranks.begin(), ranks.ranks.end(), rank) != ranks.ranks.end()) return ranks.host;
  }
  return "";
}

std::string blame_a_kind(const Comparison& comparison, const std::vector<Difference>& busiest, double change_s) {
  const auto with_the_change = [&](const Difference& a, const Difference& b) {
    return a.change_s() * change_s < b.change_s() * change_s;
  };
  const Difference& kind = *std::max_element(comparison.kinds.begin(), comparison.kinds.end(), with_the_change);
  double in_ops = 0;
  double waited = 0;
  for (const Difference& row : comparison.kinds) {
    in_ops += row.change_s();
    waited += row.second.waited_s - row.first.waited_s;
  }
  const char* direction = change_s > 0 ? "more" : "less";
  if (kind.first.own_s == 0 || kind.second.own_s == 0) {
    return fmt::format("only the {} has {} ops, which take {} per rank", change_s > 0 ? "second" : "first", kind.name,
                       format_seconds(std::abs(kind.change_s())));
  }
  if (kind.change_s() / change_s >= kExplains || in_ops / change_s >= kExplains) {
    return fmt::format("{} ops take {} per rank in place of {}", kind.name, format_seconds(kind.second.own_s),
                       format_seconds(kind.first.own_s));
  }
  // Where most ranks are idle, the mean hides those that are not.
  const Difference& most = *std::max_element(busiest.begin(), busiest.end(), with_the_change);
  if (most.change_s() / change_s >= kExplains) {
    return fmt::format("{} ops take {} in place of {} on the rank that spends longest in them", most.name,
                       format_seconds(most.second.own_s), format_seconds(most.first.own_s));
  }
  if (waited / change_s >= kExplains) {
    return fmt::format("the ops take much the same time, but a rank waits {} {} for its peers",
                       format_seconds(std::abs(waited)), direction);
  }
  return fmt::format("the ops take much the same time, but {} passes between them: launching, scheduling or overlap",
                     direction);
}

}  // namespace

bool totals_agree(const Comparison& comparison) {
  return std::abs(comparison.second_s - comparison.first_s) <=
         std::max(comparison.spread_s, kSameWithin * comparison.first_s);
}

void diagnose(Comparison& comparison, const std::vector<Difference>& busiest, const Trace& second) {
  const double change_s = comparison.second_s - comparison.first_s;
  if (totals_agree(comparison)) {
    comparison.cause = std::abs(change_s) <= kSameWithin * comparison.first_s
                           ? fmt::format("The runs agree to within {:.0f}%.", kSameWithin * 100)
                           : "The runs differ by less than the measurement's own spread.";
    return;
  }
  const auto place = [&](const Difference& row) {
    comparison.slow_host = host_of(row.rank, second);
    return comparison.slow_host.empty() ? row.name : fmt::format("{} on {}", row.name, comparison.slow_host);
  };
  std::string cause;
  if (const Difference* rank = change_s > 0 ? outlier(comparison.ranks, change_s) : nullptr) {
    comparison.slow_rank = rank->rank;
    cause = fmt::format("the kernels and copies of {} take {:.2f} times as long, and the others wait", place(*rank),
                        rank->slowdown);
  } else if (const Difference* link = change_s > 0 ? outlier(comparison.links, change_s) : nullptr) {
    comparison.slow_link = link->name;
    cause = fmt::format("transfers through {} take {:.2f} times as long", place(*link), link->slowdown);
  } else if (!comparison.kinds.empty()) {
    cause = blame_a_kind(comparison, busiest, change_s);
  } else {
    comparison.cause = "One of the runs has no trace, so only their totals compare.";
    return;
  }
  comparison.cause = fmt::format("Likeliest cause: {}{}.", comparison.op_by_op ? "" : "the plans differ, and ", cause);
}

}  // namespace meshwright
