#include "model/pipeline/pairing.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "model/pipeline/generators.h"

namespace meshwright {
namespace {

/// By action: whether it may run together with the next.
std::vector<bool> possible_pairs(const std::vector<Action>& row, std::int32_t stages) {
  std::vector<std::size_t> first_forward(stages, row.size()), last_gradient(stages);
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (row[i].phase == Phase::kForward) first_forward[row[i].stage] = std::min(first_forward[row[i].stage], i);
    if (row[i].phase != Phase::kForward) last_gradient[row[i].stage] = i;
  }
  std::vector<bool> pairs(row.size());
  for (std::size_t i = 0; i + 1 < row.size(); ++i) {
    const Action &forward = row[i], &backward = row[i + 1];
    const int apart = std::abs(forward.microbatch - backward.microbatch);
    pairs[i] = forward.phase == Phase::kForward && backward.phase == Phase::kBackward && apart > 0 &&
               apart <= std::numeric_limits<decltype(Label::microbatch_offset)>::max() &&
               first_forward[forward.stage] != i && last_gradient[backward.stage] != i + 1;
  }
  return pairs;
}

}  // namespace

Schedule schedule_for_pairs(Schedule schedule) {
  const std::string& name = schedule.name;
  if (name == "1f1b" || name == "interleaved") {
    const std::int32_t ranks = schedule.ranks();
    std::vector<std::int32_t> leads(ranks);
    for (std::int32_t rank = 0; rank < ranks; ++rank) leads[rank] = 2 * (ranks - 1 - rank) + 1;
    const PipelineShape shape{
        .ranks = ranks, .chunks = schedule.stages() / ranks, .microbatches = schedule.microbatches};
    schedule.rows = alternating_schedule(shape, ranks, leads, Phase::kBackward).rows;
  } else if (const std::vector<std::string> names = schedule_names();
             name != "dualpipev" && std::ranges::count(names, name) > 0) {
    throw InputError(
        "moe.overlap: {} has no forward and backward passes to run side by side; pipeline.schedule 1f1b, "
        "interleaved or dualpipev would work",
        name);
  }
  return schedule;
}

Timetable time_in_pairs(const Schedule& schedule, const ActionTimes& times) {
  std::vector<std::vector<bool>> pairs;
  for (const std::vector<Action>& row : schedule.rows) pairs.push_back(possible_pairs(row, schedule.stages()));
  Clocks clocks(schedule, times);
  Timetable timed(schedule.ranks());
  const auto advance = [&](std::int32_t rank) {
    const std::vector<Action>& row = schedule.rows[rank];
    for (std::size_t next = timed[rank].size(); next < row.size(); next = timed[rank].size()) {
      const bool paired = pairs[rank][next];
      const std::optional<Ticks> first = clocks.arrival(row[next]),
                                 second = paired ? clocks.arrival(row[next + 1]) : first;
      if (!first || !second) return;
      const Ticks start = std::max({clocks.now(rank), *first, *second});
      const Ticks end =
          paired ? clocks.run_together(row[next], row[next + 1], start) : clocks.run(row[next], start).end;
      timed[rank].insert(timed[rank].end(), paired ? 2 : 1, {start, end});
    }
  };
  for (bool parted = true; parted;) {
    clocks.run_all(advance);
    parted = false;
    for (std::int32_t rank = schedule.ranks() - 1; rank >= 0 && !parted; --rank) {
      const std::size_t next = timed[rank].size();
      parted = next < pairs[rank].size() && pairs[rank][next] && clocks.arrival(schedule.rows[rank][next]).has_value();
      if (!parted) continue;
      pairs[rank][next] = false;
      advance(rank);
    }
  }
  for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) {
    if (timed[rank].size() < schedule.rows[rank].size())
      return time_schedule(schedule, times);  // which names the cycle
  }
  return timed;
}

}  // namespace meshwright
