#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/mesh/dtype.h"
#include "model/mesh/region.h"

namespace meshwright {

struct Mesh {
  Shape shape;
  std::vector<Rank> ranks;         // row-major
  std::vector<std::string> names;  // one an axis, or none

  bool operator==(const Mesh&) const = default;
};

/// What one mesh axis does to a tensor.
struct Placement {
  enum class Kind : std::uint8_t { kReplicate, kShard, kPartial };

  Kind kind = Kind::kReplicate;
  int dim = 0;
  /// Axes that cut one dim do so by rising shard_order, then from left to right.
  int shard_order = 0;
  /// An axis of size k cuts the dim into k * split_factor pieces and deals them out in turn.
  int split_factor = 1;
  Reduction reduction = Reduction::kSum;

  bool operator==(const Placement&) const = default;
};

/// How 10 is cut in 4: kChunk gives 3,3,3,1 as DTensor does, and kBalanced 3,3,2,2.
enum class SplitRule : std::uint8_t { kChunk, kBalanced };

struct Layout {
  Mesh mesh;
  std::vector<Placement> placements;  // one a mesh axis
  SplitRule split = SplitRule::kChunk;

  bool operator==(const Layout&) const = default;
};

}  // namespace meshwright
