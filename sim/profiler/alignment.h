#pragma once

#include <vector>

#include "sim/profiler/traced_rank.h"

namespace meshwright::profiler {

/// Matches each collective across the ranks, and from that sets how long each waited for the last to come. Then puts
/// all on one clock that starts at zero, and returns how far ahead of the first rank's each rank's own clock was.
std::vector<Nanoseconds> align_ranks(std::vector<TracedRank>& ranks);

}  // namespace meshwright::profiler
