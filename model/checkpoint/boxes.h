#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/mesh/region.h"

/// Geometry of boxes that lie in files.
namespace meshwright::stored {

Box whole(const Shape& shape);
Shape starts(const Box& box);
Shape sizes(const Box& box);
std::int64_t volume(const Box& box);
/// Nothing if they share no element.
std::optional<Box> overlap(const Box& a, const Box& b);
/// What is left of `box` outside `taken`, as disjoint boxes.
std::vector<Box> subtract(Box box, const Box& taken);
Region region_of(const Box& box);
/// "[0:4, 8:16]"
std::string describe(const Box& box);

Shape row_major_strides(const Shape& shape);
/// How many elements after the first of `outer` the first of `inner` lies.
std::int64_t offset_within(const Box& inner, const Box& outer, const Shape& strides);
/// The elements from a strided block's first to its last, both included.
std::int64_t span(const Shape& sizes, const Shape& strides);

/// A box, and the position of its first element in some row-major array.
struct PlacedBox {
  Box box;
  std::int64_t position = 0;
};

/// The boxes that make up a region, placed in the region's local tensor. None is empty.
std::vector<PlacedBox> boxes_of(const Region& region);
/// The boxes, in order, that make up a range of the row-major elements of `box`, placed in `box`. None is empty.
std::vector<PlacedBox> boxes_of_range(const Box& box, Interval range);

/// Of the dims longer than one, that with the largest stride.
std::size_t outermost_dim(const Box& box, const Shape& strides);
/// Cuts a box of a strided array, outermost dims first, into boxes that each span at most `most` elements.
std::vector<Box> slabs_of(const Box& box, const Shape& strides, std::int64_t most);

}  // namespace meshwright::stored
