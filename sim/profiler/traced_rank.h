#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/profiler/events.h"

namespace meshwright::profiler {

/// One file's timeline, before it has met the other ranks'.
struct TracedRank {
  struct Call {
    std::size_t slice = 0;
    std::int64_t step = 0;  // in which the host issued it
  };

  std::string file;
  std::optional<Rank> rank;
  std::optional<Rank> world;
  bool on_gpu = false;
  Nanoseconds origin = 0;  // the time on this rank's clock that its slices count from
  RankTimeline timeline;
  /// Its communication in the order of issue, which is the same on all members of a group.
  std::vector<Call> calls;
  std::vector<std::string> notes;
};

/// Sorts the work into categories, finds the steps, and marks where the device waited for the host.
TracedRank trace_rank(Events events, const std::string& file);

}  // namespace meshwright::profiler
