#pragma once

#include <cstdint>
#include <vector>

namespace meshwright {

using Rank = std::int32_t;
using Shape = std::vector<std::int64_t>;

struct Interval {
  std::int64_t start = 0;
  std::int64_t size = 0;

  std::int64_t end() const { return start + size; }
  auto operator<=>(const Interval&) const = default;
};

/// One interval a dim. A scalar's box has no dims and one element.
using Box = std::vector<Interval>;

/// The part of a tensor that a rank holds: for each dim, the intervals that it keeps, laid end to end in the local
/// tensor. Most regions are boxes; fused weights keep several intervals of a dim.
using Region = std::vector<std::vector<Interval>>;

inline std::int64_t elements(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

inline Shape local_shape(const Region& region) {
  Shape shape;
  for (const auto& intervals : region) {
    shape.push_back(0);
    for (const Interval& interval : intervals) shape.back() += interval.size;
  }
  return shape;
}

inline Region whole_region(const Shape& shape) {
  Region region;
  for (const std::int64_t size : shape) region.push_back({Interval{0, size}});
  return region;
}

}  // namespace meshwright
