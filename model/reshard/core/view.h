#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/plan/op.h"

namespace meshwright::reshard {

/// A box of a tensor in one rank's memory.
struct View {
  Rank rank = 0;
  DType dtype = DType::kFloat32;
  std::int32_t replica = 0;  // its place among the views of the same values, in the caller's order
  Address at;                // of the box's first element
  const Interval* box = nullptr;
  const std::int64_t* strides = nullptr;
};

/// Views of the same box, by rising rank.
using Views = std::span<const View>;

/// Null if the rank has none.
const View* find_rank(Views views, Rank rank);

/// A run of a box's elements in row-major order. Unlike a smaller box, it can be cut anywhere.
struct Slice {
  std::span<const Interval> box;
  std::int64_t first = 0;
  std::int64_t count = 0;

  /// Both are clipped to this slice.
  Slice part(std::int64_t offset, std::int64_t length) const;
  /// Part `index` of `parts` that differ by at most one element.
  Slice share(std::int64_t index, std::int64_t parts) const;
};

/// Where the slice starts, if it has no gaps in the view.
std::optional<Address> gapless_address(const View& view, const Slice& slice);

/// One end of a copy: a view, or else memory that holds the slice alone, without gaps.
struct Place {
  Place(const View* of) : view(of), dtype(of->dtype) {}
  Place(Address at, DType type) : packed(at), dtype(type) {}

  const View* view = nullptr;
  Address packed;
  DType dtype;
};

/// Appends the fewest strided boxes that carry the slice.
void append_moves(std::vector<Move>& moves, const Slice& slice, const Place& from, const Place& to);

}  // namespace meshwright::reshard
