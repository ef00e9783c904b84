#include "model/checkpoint/boxes.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/base/text.h"

namespace meshwright::stored {

Box whole(const Shape& shape) {
  Box box;
  for (const std::int64_t size : shape) box.push_back({0, size});
  return box;
}

Shape starts(const Box& box) {
  Shape offsets;
  for (const Interval& interval : box) offsets.push_back(interval.start);
  return offsets;
}

Shape sizes(const Box& box) {
  Shape shape;
  for (const Interval& interval : box) shape.push_back(interval.size);
  return shape;
}

std::int64_t volume(const Box& box) {
  std::int64_t count = 1;
  for (const Interval& interval : box) count *= interval.size;
  return count;
}

std::optional<Box> overlap(const Box& a, const Box& b) {
  for (std::size_t dim = 0; dim < a.size(); ++dim) {
    if (std::max(a[dim].start, b[dim].start) >= std::min(a[dim].end(), b[dim].end())) return std::nullopt;
  }
  Box both;
  for (std::size_t dim = 0; dim < a.size(); ++dim) {
    const std::int64_t start = std::max(a[dim].start, b[dim].start);
    both.push_back({start, std::min(a[dim].end(), b[dim].end()) - start});
  }
  return both;
}

std::vector<Box> subtract(Box box, const Box& taken) {
  const std::optional<Box> both = overlap(box, taken);
  if (!both) return {box};
  std::vector<Box> rest;
  for (std::size_t dim = 0; dim < box.size(); ++dim) {
    const Interval all = box[dim], middle = (*both)[dim];
    for (const Interval side :
         {Interval{all.start, middle.start - all.start}, {middle.end(), all.end() - middle.end()}}) {
      box[dim] = side;
      if (side.size > 0) rest.push_back(box);
    }
    box[dim] = middle;
  }
  return rest;
}

Region region_of(const Box& box) {
  Region region;
  for (const Interval& interval : box) region.push_back({interval});
  return region;
}

std::string describe(const Box& box) {
  std::vector<std::string> parts;
  for (const Interval& interval : box) parts.push_back(fmt::format("{}:{}", interval.start, interval.end()));
  return "[" + join(parts, ", ") + "]";
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t dim = shape.size(); dim > 1; --dim) strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

std::int64_t offset_within(const Box& inner, const Box& outer, const Shape& strides) {
  std::int64_t offset = 0;
  for (std::size_t dim = 0; dim < inner.size(); ++dim) offset += (inner[dim].start - outer[dim].start) * strides[dim];
  return offset;
}

std::int64_t span(const Shape& sizes, const Shape& strides) {
  if (elements(sizes) == 0) return 0;
  std::int64_t last = 0;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) last += (sizes[dim] - 1) * strides[dim];
  return last + 1;
}

std::vector<PlacedBox> boxes_of(const Region& region) {
  const Shape strides = row_major_strides(local_shape(region));
  std::vector<PlacedBox> boxes(1);
  for (std::size_t dim = 0; dim < region.size(); ++dim) {
    std::vector<PlacedBox> longer;
    for (const PlacedBox& placed : boxes) {
      std::int64_t position = placed.position;
      for (const Interval& interval : region[dim]) {
        if (interval.size == 0) continue;
        longer.push_back({placed.box, position});
        longer.back().box.push_back(interval);
        position += interval.size * strides[dim];
      }
    }
    boxes = std::move(longer);
  }
  return boxes;
}

std::vector<PlacedBox> boxes_of_range(const Box& box, Interval range) {
  if (range.size == 0) return {};
  if (box.empty()) return {PlacedBox{}};
  const Shape strides = row_major_strides(sizes(box));
  std::vector<PlacedBox> boxes;
  for (std::int64_t at = range.start; at < range.end();) {
    // The outermost dim along which at least one whole step starts here and fits.
    std::size_t along = 0;
    while (at % strides[along] != 0 || strides[along] > range.end() - at) ++along;
    Box part = box;
    for (std::size_t dim = 0; dim <= along; ++dim) part[dim] = {box[dim].start + at / strides[dim] % box[dim].size, 1};
    part[along].size = std::min((range.end() - at) / strides[along], box[along].end() - part[along].start);
    boxes.push_back({part, at});
    at += volume(part);
  }
  return boxes;
}

std::vector<Box> slabs_of(const Box& box, const Shape& strides, std::int64_t most) {
  if (volume(box) == 0) return {};
  const std::int64_t spanned = span(sizes(box), strides);
  if (spanned <= most && volume(box) <= most) return {box};
  const std::size_t dim = outermost_dim(box, strides);
  const std::int64_t layer = std::max(spanned - (box[dim].size - 1) * strides[dim], volume(box) / box[dim].size);
  const std::int64_t step = std::clamp<std::int64_t>(most / std::max(layer, strides[dim]), 1, box[dim].size - 1);
  std::vector<Box> slabs;
  for (std::int64_t start = box[dim].start; start < box[dim].end(); start += step) {
    Box part = box;
    part[dim] = {start, std::min(step, box[dim].end() - start)};
    for (Box& slab : slabs_of(part, strides, most)) slabs.push_back(std::move(slab));
  }
  return slabs;
}

std::size_t outermost_dim(const Box& box, const Shape& strides) {
  std::size_t best = 0;
  for (std::size_t dim = 1; dim < box.size(); ++dim) {
    if (box[dim].size > 1 && (box[best].size <= 1 || strides[dim] > strides[best])) best = dim;
  }
  return best;
}

}  // namespace meshwright::stored
