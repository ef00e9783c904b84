#pragma once

#include <vector>

#include "model/plan/plan.h"
#include "model/plan/trace.h"

namespace meshwright {

/// Time in some ops, for one rank. `own_s` leaves out the time that they waited for a late peer.
struct TimeSpent {
  double own_s = 0;
  double waited_s = 0;
  double spread_s = 0;  // the interquartile range over a measurement's iterations
};

/// Reads a trace by rank. The trace must outlive it.
class TraceTimes {
 public:
  /// Throws InputError if the two do not fit together, as when one comes from a damaged file.
  TraceTimes(const Plan& plan, const Trace& trace);

  /// An index into Trace::classes; kNone for a rank that the trace leaves out.
  int class_of(Rank rank) const { return class_of_[rank]; }
  TimeSpent spent(int class_index, std::size_t op) const;

 private:
  Nanoseconds cause_start(const RankTrace& ranks, std::size_t op) const;

  const Trace* trace_;
  std::vector<int> class_of_;
};

}  // namespace meshwright
