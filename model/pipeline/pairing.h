#pragma once

#include "model/pipeline/timetable.h"

/// A rank may run a forward pass and the backward pass after it together, so that each one's communication runs
/// beside the other's kernels. A pair starts when both inputs are there, and gives both results at its end.
namespace meshwright {

/// The schedule in the form that pairs need. Under 1f1b and interleaved, a rank then runs twice as many forward passes
/// ahead as there are ranks after it, and one more. Throws InputError for a schedule that has no pairs to run.
Schedule schedule_for_pairs(Schedule schedule);

/// As time_schedule, where the two actions of a pair have one span. A stage's first forward and last backward pass run
/// alone, as does any pair that would deadlock.
Timetable time_in_pairs(const Schedule& schedule, const ActionTimes& times = {});

inline bool starts_pair(const std::vector<TickSpan>& row, std::size_t action) {
  return action + 1 < row.size() && row[action].start == row[action + 1].start;
}

}  // namespace meshwright
