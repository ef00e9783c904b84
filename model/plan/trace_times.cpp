#include "model/plan/trace_times.h"

#include <algorithm>

#include "model/base/error.h"
#include "model/plan/flatten.h"

namespace meshwright {

TraceTimes::TraceTimes(const Plan& plan, const Trace& trace) : trace_(&trace), class_of_(plan.ranks(), kNone) {
  std::vector<std::size_t> lengths;
  for (const Program& program : plan.programs) lengths.push_back(executed_length(program));
  for (int index = 0; index < std::ssize(trace.classes); ++index) {
    const RankTrace& ranks = trace.classes[index];
    for (const Rank rank : ranks.ranks) {
      if (rank < 0 || rank >= plan.ranks() || ranks.start.size() != ranks.end.size() ||
          ranks.start.size() != lengths[plan.program_of_rank[rank]]) {
        throw InputError("a run's trace does not fit its plan at rank {}", rank);
      }
      class_of_[rank] = index;
    }
  }
}

TimeSpent TraceTimes::spent(int class_index, std::size_t op) const {
  const auto seconds = [](Nanoseconds time) { return static_cast<double>(time) * 1e-9; };
  const RankTrace& ranks = trace_->classes[class_index];
  const Nanoseconds duration = std::max<Nanoseconds>(0, ranks.end[op] - ranks.start[op]);
  const Nanoseconds waited = std::clamp<Nanoseconds>(cause_start(ranks, op) - ranks.start[op], 0, duration);
  return {seconds(duration - waited), seconds(waited), op < ranks.spread.size() ? seconds(ranks.spread[op]) : 0};
}

Nanoseconds TraceTimes::cause_start(const RankTrace& ranks, std::size_t op) const {
  if (op >= ranks.cause_rank.size() || op >= ranks.cause_op.size()) return 0;
  const Rank rank = ranks.cause_rank[op];
  if (rank < 0 || rank >= std::ssize(class_of_) || class_of_[rank] == kNone) return 0;
  const std::vector<Nanoseconds>& starts = trace_->classes[class_of_[rank]].start;
  return ranks.cause_op[op] >= 0 && ranks.cause_op[op] < std::ssize(starts) ? starts[ranks.cause_op[op]] : 0;
}

}  // namespace meshwright
