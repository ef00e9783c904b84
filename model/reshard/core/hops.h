#pragma once

#include <vector>

#include "model/reshard/core/emitter.h"

namespace meshwright::reshard {

/// A slice going from one view to another, on one rank or between two.
struct Hop {
  Slice slice;
  const View* from = nullptr;
  const View* to = nullptr;
  DType wire = DType::kFloat32;
  bool shared = false;  // other ranks get the same slice of `from`, so one packed copy may serve them all
};

/// Below this, a message of its own costs more than a copy into a shared one.
constexpr std::int64_t kSmallHopBytes = std::int64_t{64} << 10;

inline std::int64_t bytes_of(const Hop& hop) { return hop.slice.count * size_of(hop.wire); }

/// Where one end of the hop can be sent from or received into, if it needs no staging.
inline std::optional<Address> in_place(const View& end, const Hop& hop) {
  return end.dtype == hop.wire ? gapless_address(end, hop.slice) : std::nullopt;
}

/// Terms on different ranks, to be reduced into one view of their type.
struct Total {
  Slice slice;
  std::vector<const View*> terms;
  const View* to = nullptr;
  Reduction reduction = Reduction::kSum;
};

/// Appends packing, exchanges and unpacking that carry out hops and totals, none of which reads what another writes.
/// Gapless data is sent from where it is to where it belongs. The rest goes in as many waves as scratch demands.
void emit_hops(std::vector<Hop> hops, const std::vector<Total>& totals, Emitter& emitter);

}  // namespace meshwright::reshard
