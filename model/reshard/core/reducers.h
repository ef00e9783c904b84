#pragma once

#include <vector>

#include "model/reshard/core/needs.h"

namespace meshwright::reshard {

/// The part of a sum that one rank reduces. Each element is reduced once, so all its wanters get the same bits.
struct Share {
  const Sum* sum = nullptr;
  Slice slice;
  Rank rank = 0;
  const View* term = nullptr;    // the rank's own, if it has one
  const View* result = nullptr;  // where it is reduced to; null until there is such a place
};

/// Deals the sums out among their holders and wanters, so that the busiest rank receives little.
std::vector<Share> choose_reducers(const std::vector<Sum>& sums, Emitter& emitter);

/// Gives each share a place for its result: the destination itself, or else scratch. Returns batches whose scratch
/// can be reused by the next.
std::vector<std::vector<Share>> place_results(const std::vector<Share>& shares, Emitter& emitter);

}  // namespace meshwright::reshard
