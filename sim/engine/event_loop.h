#pragma once

#include <vector>

#include "sim/engine/sharing/link_history.h"
#include "sim/engine/tasks.h"

namespace meshwright::engine {

/// Why a task ran when it did. The last four are of a communication's last message.
struct Cause {
  Ticks start = 0;       // when its stream, its waits and the host let it
  TaskId after = kNone;  // the task that it waited for last; kNone for the host
  TaskId late_peer = kNone;
  RouteId route = kNone;
  std::int32_t contended_link = kNone;
  Ticks met = 0;
};

/// What a traced simulation keeps beside the tasks' times.
struct Record {
  std::vector<Cause> causes;  // of each task
  LinkHistory history;
};

/// Gives every task its times, and returns the last end. `record` may be null.
Ticks run_tasks(const System& system, Tasks& tasks, Record* record, CancelToken cancel);

}  // namespace meshwright::engine
