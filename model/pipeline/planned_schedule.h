#pragma once

#include <vector>

#include "model/pipeline/schedule.h"
#include "model/pipeline/timetable.h"
#include "model/plan/plan.h"
#include "model/plan/trace.h"

namespace meshwright {

/// The schedule that a plan follows, read off the labels of its kernels.
struct PlannedSchedule {
  /// Flat indices, both included.
  struct Kernels {
    OpIndex first = 0;
    OpIndex last = 0;
  };

  /// It has no name, and no rows if no kernel has a stage and a microbatch.
  Schedule schedule;
  /// The lowest rank that runs each row.
  std::vector<Rank> ranks;
  /// Shaped as the rows.
  std::vector<std::vector<Kernels>> kernels;
};

PlannedSchedule schedule_of_plan(const Plan& plan);
/// When each action ran in a trace of that plan, in nanoseconds.
Timetable traced_timetable(const PlannedSchedule& planned, const Trace& trace);

}  // namespace meshwright
