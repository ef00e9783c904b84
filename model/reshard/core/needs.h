#pragma once

#include <span>
#include <vector>

#include "model/reshard/core/emitter.h"

namespace meshwright::reshard {

/// Values that some views have and others want.
struct Delivery {
  Slice slice;
  Views holders;
  Views wanters;
  DType wire = DType::kFloat32;  // the type in which they travel
  bool chosen = false;           // another term of a partial destination could have taken them
};

/// Values that are wanted, and must first be reduced from two or more terms.
struct Sum {
  Slice slice;
  std::span<const Views> terms;
  Views wanters;
  Reduction reduction = Reduction::kSum;
  bool chosen = false;

  DType dtype() const { return terms.front().front().dtype; }
};

/// Terms of a partial destination that contribute nothing.
struct Blank {
  Slice slice;
  Views wanters;
  double identity = 0;
};

/// What must happen, before any choice of route. Items with the same wanters are adjacent unless those are partial.
struct Needs {
  std::vector<Delivery> deliveries;
  std::vector<Sum> sums;
  std::vector<Blank> blanks;
};

/// The narrower type. A relay that casts back to it from the wider one changes no result.
DType wire_type(DType from, DType to);

/// Intersects the source boxes with the destination boxes.
Needs find_needs(const std::vector<ShardedMove>& moves, Emitter& emitter);

/// As emit_transfers returns it.
std::vector<std::int64_t> lower_bounds(const Needs& needs, Rank ranks);

}  // namespace meshwright::reshard
