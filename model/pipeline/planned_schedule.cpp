#include "model/pipeline/planned_schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "model/plan/flatten.h"

namespace meshwright {
namespace {

struct Row {
  Rank rank = 0;
  std::vector<Action> actions;
  std::vector<PlannedSchedule::Kernels> kernels;
};

/// Recomputation counts as part of the backward that follows it.
Row read_row(const Plan& plan, Rank rank) {
  Row row{.rank = rank};
  std::set<std::tuple<Phase, std::int32_t, std::int32_t>> seen;
  OpIndex recomputed_from = kNone;
  const std::vector<ExecutedOp> ops = executed_ops(plan.program_of(rank));
  for (OpIndex i = 0; i < std::ssize(ops); ++i) {
    const Label& label = ops[i].label;
    if (!std::holds_alternative<Kernel>(ops[i].op->action) || ops[i].op->stream != 0) continue;
    if (label.stage < 0 || label.microbatch < 0 || label.phase == Phase::kNone || label.phase == Phase::kOptimizer)
      continue;
    if (recomputed_from == kNone) recomputed_from = i;
    if (label.phase == Phase::kRecompute) continue;
    const Action action{label.phase, label.stage, label.microbatch};
    if (!row.actions.empty() && row.actions.back() == action) {
      row.kernels.back().last = i;
    } else if (row.actions.size() > 1 && row.actions.end()[-2] == action) {
      row.kernels.end()[-2].last = i;  // two passes take turns
    } else if (seen.emplace(action.phase, action.stage, action.microbatch).second) {
      row.actions.push_back(action);
      row.kernels.push_back({recomputed_from, i});
    }
    recomputed_from = kNone;
  }
  return row;
}

}  // namespace

PlannedSchedule schedule_of_plan(const Plan& plan) {
  std::map<std::int32_t, Row> by_first_stage;
  std::vector<bool> program_read(plan.programs.size());
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    if (program_read[plan.program_of_rank[rank]]) continue;
    program_read[plan.program_of_rank[rank]] = true;
    Row row = read_row(plan, rank);
    if (row.actions.empty()) continue;
    const auto lowest = [](const Action& a, const Action& b) { return a.stage < b.stage; };
    const std::int32_t stage = std::min_element(row.actions.begin(), row.actions.end(), lowest)->stage;
    by_first_stage.try_emplace(stage, std::move(row));
  }
  // A CSV may put the first stage on any rank, so rows go in the order of their ranks.
  std::map<Rank, Row> by_rank;
  for (auto& [stage, row] : by_first_stage) by_rank.emplace(Rank{row.rank}, std::move(row));

  PlannedSchedule planned;
  Schedule& schedule = planned.schedule;
  for (auto& [rank, row] : by_rank) {
    for (const Action& action : row.actions) {
      schedule.microbatches = std::max(schedule.microbatches, action.microbatch + 1);
      schedule.rank_of_stage.resize(std::max(schedule.stages(), action.stage + 1));
      schedule.rank_of_stage[action.stage] = schedule.ranks();
    }
    schedule.rows.push_back(std::move(row.actions));
    planned.ranks.push_back(rank);
    planned.kernels.push_back(std::move(row.kernels));
  }
  return planned;
}

Timetable traced_timetable(const PlannedSchedule& planned, const Trace& trace) {
  Timetable timed(planned.ranks.size());
  for (const RankTrace& traced : trace.classes) {
    for (const Rank rank : traced.ranks) {
      const auto found = std::lower_bound(planned.ranks.begin(), planned.ranks.end(), rank);
      if (found == planned.ranks.end() || *found != rank) continue;
      const std::size_t row = found - planned.ranks.begin();
      for (const auto& [first, last] : planned.kernels[row])
        timed[row].push_back({traced.start.at(first), traced.end.at(last)});
    }
  }
  return timed;
}

}  // namespace meshwright
