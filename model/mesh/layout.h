#pragma once

#include <cstdint>
#include <optional>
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

  static Placement replicate() { return {}; }
  static Placement shard(int dim) { return {.kind = Kind::kShard, .dim = dim}; }
  static Placement partial(Reduction reduction = Reduction::kSum) {
    return {.kind = Kind::kPartial, .reduction = reduction};
  }

  bool is_replicate() const { return kind == Kind::kReplicate; }
  bool is_shard() const { return kind == Kind::kShard; }
  bool is_partial() const { return kind == Kind::kPartial; }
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

/// A mesh of this shape over the ranks from `first`.
Mesh make_mesh(Shape shape, Rank first = 0, std::vector<std::string> names = {});
/// A position is an index into Mesh::ranks.
Shape coordinates(const Mesh& mesh, std::size_t position);
/// The sets of ranks that differ only along `axes`, each row-major in those axes as given: a Group's lists.
std::vector<std::vector<Rank>> lines_along(const Mesh& mesh, const std::vector<int>& axes);

/// Piece `index` of `size` elements cut in `parts`. It may be empty.
Interval split_piece(std::int64_t size, std::int64_t parts, std::int64_t index, SplitRule rule = SplitRule::kChunk);
/// What the rank at `position` holds. Every dim has at least one interval, which may be empty.
Region region_at(const Shape& shape, const Layout& layout, std::size_t position);

/// How many partial terms reduce to the tensor: 1 if no axis is partial.
int term_count(const Layout& layout);
/// Which of them the rank at `position` holds.
int term_at(const Layout& layout, std::size_t position);
/// The reduction of the partial axes, which all share one; kSum if there are none.
Reduction reduction_of(const Layout& layout);

/// These give spellings that the readers take back: "S0", "S0,P(max)", and "2x4", "dp=2,tp=4".
std::string name_of(const Placement& placement);
std::string name_of(const std::vector<Placement>& placements);
std::string name_of(const Mesh& mesh);
/// "[S0,R] on 2x2, ranks 0-3"
std::string describe(const Layout& layout);

}  // namespace meshwright
