#pragma once

#include "sim/engine/tasks.h"

namespace meshwright::engine {

/// Gives the step's time as run_tasks would, without expanding most calls.
///
/// A routine that waits for no other class of ranks takes the same time whenever nothing disturbs it. So it is
/// simulated once, and each call of it becomes one task of that length. Afterwards each such call is checked: the host
/// was far enough ahead, and nothing else used its streams, communicators or links meanwhile. Those that fail are
/// expanded and the step is simulated again, so the result is exact.
Ticks run_with_shortcuts(const System& system, CancelToken cancel);

}  // namespace meshwright::engine
