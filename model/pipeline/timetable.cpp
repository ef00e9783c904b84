#include "model/pipeline/timetable.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/base/text.h"

namespace meshwright {
namespace {

constexpr Ticks kNotRun = -1;
constexpr double kLongestTicks = 1e6;

/// Each stuck rank waits for an action of a stuck rank, so following the waits leads into a cycle.
std::string describe_cycle(const Schedule& schedule, const Timetable& timed) {
  const auto stuck_at = [&](std::int32_t rank) { return schedule.rows[rank][timed[rank].size()]; };
  const auto awaited_by = [&](std::int32_t rank) {
    Action input = input_of(stuck_at(rank), schedule.stages()).value_or(Action{});
    const std::vector<Action>& row = schedule.rows[schedule.rank_of_stage[input.stage]];
    if (std::find(row.begin(), row.end(), input) == row.end()) input.phase = Phase::kBackward;
    return input;
  };
  std::int32_t rank = 0;
  while (timed[rank].size() == schedule.rows[rank].size()) ++rank;
  for (std::vector<bool> seen(schedule.ranks()); !seen[rank]; rank = schedule.rank_of_stage[awaited_by(rank).stage]) {
    seen[rank] = true;
  }
  std::vector<std::string> links;
  const std::int32_t first = rank;
  do {
    const Action awaited = awaited_by(rank);
    const std::int32_t holder = schedule.rank_of_stage[awaited.stage];
    links.push_back(fmt::format("{} on rank {} needs {}", format_action(stuck_at(rank)), rank, format_action(awaited)));
    if (awaited != stuck_at(holder)) {
      links.back() += fmt::format(", which rank {} runs after {}", holder, format_action(stuck_at(holder)));
    }
    rank = holder;
  } while (rank != first);
  return join(links, "; ");
}

}  // namespace

std::optional<Action> input_of(const Action& action, std::int32_t stages) {
  const auto [phase, stage, microbatch] = action;
  if (phase == Phase::kBackwardWeight) return Action{Phase::kBackwardInput, stage, microbatch};
  if (phase == Phase::kForward) return stage == 0 ? std::nullopt : std::optional(Action{phase, stage - 1, microbatch});
  if (stage == stages - 1) return Action{Phase::kForward, stage, microbatch};
  return Action{Phase::kBackwardInput, stage + 1, microbatch};
}

Clocks::Clocks(const Schedule& schedule, const ActionTimes& times)
    : schedule_(&schedule), now_(schedule.ranks()), ends_(schedule, kNotRun), is_awake_(schedule.ranks(), 1) {
  const double longest = std::max({times.forward, times.backward_input, times.backward_weight, times.transfer});
  const auto scaled = [&](double seconds) { return longest > 0 ? seconds / longest * kLongestTicks : 0; };
  transfer_ = std::llround(scaled(times.transfer));
  for (const std::int32_t chunks : schedule.chunks_by_rank()) {
    const auto ticks = [&](double seconds) { return std::max<Ticks>(1, std::llround(scaled(seconds) / chunks)); };
    durations_.push_back({ticks(times.forward), ticks(times.backward_input), ticks(times.backward_weight)});
  }
  for (std::int32_t rank = schedule.ranks() - 1; rank >= 0; --rank) awake_.push_back(rank);
}

Ticks Clocks::duration(Phase phase, std::int32_t rank) const {
  const Durations& own = durations_[rank];
  if (phase == Phase::kForward) return own.forward;
  return (phase != Phase::kBackwardWeight ? own.input : 0) + (phase != Phase::kBackwardInput ? own.weight : 0);
}

std::optional<Ticks> Clocks::arrival(const Action& action) const {
  const std::optional<Action> input = input_of(action, schedule_->stages());
  if (!input) return 0;
  const Ticks made = ends_[*input];
  if (made == kNotRun) return std::nullopt;
  return made + (schedule_->rank_of_stage[input->stage] != schedule_->rank_of_stage[action.stage] ? transfer_ : 0);
}

TickSpan Clocks::run(const Action& action, Ticks arrival) {
  const std::int32_t rank = schedule_->rank_of_stage[action.stage];
  const Ticks start = std::max(now_[rank], arrival);
  ends_[action] = now_[rank] = start + duration(action.phase, rank);
  const std::int32_t next = action.stage + (action.phase == Phase::kForward ? 1 : -1);
  if (action.phase != Phase::kBackwardWeight && next >= 0 && next < schedule_->stages()) {
    const std::int32_t reader = schedule_->rank_of_stage[next];
    if (std::exchange(is_awake_[reader], 1) == 0) awake_.push_back(reader);
  }
  return {start, now_[rank]};
}

Ticks Clocks::run_together(const Action& first, const Action& second, Ticks arrival) {
  run(first, arrival);
  return ends_[first] = run(second, arrival).end;
}

Timetable time_schedule(const Schedule& schedule, const ActionTimes& times) {
  Clocks clocks(schedule, times);
  Timetable timed(schedule.ranks());
  clocks.run_all([&](std::int32_t rank) {
    const std::vector<Action>& row = schedule.rows[rank];
    while (timed[rank].size() < row.size()) {
      const Action& action = row[timed[rank].size()];
      const std::optional<Ticks> arrival = clocks.arrival(action);
      if (!arrival) return;
      timed[rank].push_back(clocks.run(action, *arrival));
    }
  });
  for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) {
    if (timed[rank].size() < schedule.rows[rank].size()) {
      throw InputError("the schedule deadlocks in this cycle: {}", describe_cycle(schedule, timed));
    }
  }
  return timed;
}

}  // namespace meshwright
