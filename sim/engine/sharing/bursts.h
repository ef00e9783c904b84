#pragma once

#include <cstdint>
#include <vector>

#include "sim/engine/system.h"

namespace meshwright::engine {

/// The token buckets of shaped links. One fills while its link is idle, and flows that then start get those bytes
/// through at once. All are empty as a step begins, because steps follow each other without a pause.
class Bursts {
 public:
  explicit Bursts(const System& system) : system_(&system), buckets_(system.bursts.size()) {}

  bool any() const { return !buckets_.empty(); }
  /// Flows that start together all join first, and then each takes its even share.
  void join(const Route& route, Ticks now);
  double take(const Route& route);
  void leave(const Route& route, Ticks now);

 private:
  struct Bucket {
    std::int32_t flows = 0;
    Ticks idle_since = 0;
    Ticks joined = kNever;
    double bytes = 0;
    double offered = 0;  // to the flows that joined last
    double weight = 0;   // of those
  };

  const System* system_;
  std::vector<Bucket> buckets_;
};

}  // namespace meshwright::engine
