#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/plan/op.h"

namespace meshwright {

using Nanoseconds = std::int64_t;

/// When each executed op of one step ran on a class of equivalent ranks. Columns go by flat index (flatten.h).
struct RankTrace {
  std::vector<Rank> ranks;
  /// From the start of the step. An op starts once its stream and waits let it, so a transfer or collective includes
  /// the time that it waited for its peers.
  std::vector<Nanoseconds> start;
  std::vector<Nanoseconds> end;
  /// What the op waited for last: a late peer's op, else an op of this rank; kNone if only for the host.
  std::vector<Rank> cause_rank;
  std::vector<OpIndex> cause_op;
  /// Measured traces only: the interquartile range of the op's duration over the iterations.
  std::vector<Nanoseconds> spread;
  /// Measured traces only.
  std::string host;
  std::string device;
};

/// The same form comes from the simulator and the executor. A measured trace has one class a rank.
struct Trace {
  std::vector<RankTrace> classes;
};

}  // namespace meshwright
