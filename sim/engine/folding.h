#pragma once

#include <cstdint>
#include <vector>

#include "sim/engine/wiring.h"

namespace meshwright::engine {

/// Classes are numbered in the order of their first members.
struct Partition {
  std::vector<std::int32_t> class_of;
  std::vector<std::int32_t> first;
  std::vector<std::int32_t> size;

  std::int32_t classes() const { return static_cast<std::int32_t>(first.size()); }
};

/// Classes whose members do the same at every moment, so that one can be simulated for all.
struct Folding {
  Partition ranks, channels, links;
};

/// Every rank, channel and link in a class of its own.
Folding unfolded(const Plan& plan, const Wiring& wiring);

/// Colour refinement. Ranks start apart if their programs or speeds differ, channels if their demands do, and links
/// if their kinds or capacities do. Classes then split until all members of each see the same classes around them.
Folding fold(const Plan& plan, const Outlines& outlines, const Wiring& wiring, const Fabric& fabric,
             CancelToken cancel);

}  // namespace meshwright::engine
