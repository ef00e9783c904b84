#pragma once

#include <cstdint>
#include <vector>

#include "model/plan/verify/flat_plan.h"

namespace meshwright::verification {

/// A strided box of bytes in one rank's buffer, and how an op uses it.
struct Span {
  struct Axis {
    std::int64_t count = 1;
    std::int64_t stride = 0;
  };

  BufferId buffer = kNone;
  std::int64_t start = 0;
  std::int64_t run = 0;
  std::vector<Axis> axes;  // widest first
  Access access = Access::kRead;

  std::int64_t end() const;
  bool writes() const { return access != Access::kRead; }
  bool reads() const { return access != Access::kWrite; }
};

/// All memory that the op touches on this rank. No span is empty.
std::vector<Span> footprint(const FlatPlan& flat, Rank rank, const Op& op);
/// Whether the two share a byte.
bool overlap(const Span& a, const Span& b);

/// The bytes that one member gives to and gets from a collective.
struct CollectiveBytes {
  std::int64_t from = 0;
  std::int64_t to = 0;
};
CollectiveBytes collective_bytes(const Collective& collective, std::int64_t members, std::int32_t position);

}  // namespace meshwright::verification
