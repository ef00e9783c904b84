#include "exec/runtime/values/pieces.h"

namespace meshwright {
namespace {

// The part of a dim's intervals at these local indices.
std::vector<Interval> part_of(const std::vector<Interval>& intervals, Interval local) {
  std::vector<Interval> part;
  std::int64_t passed = 0;
  for (const Interval& interval : intervals) {
    const std::int64_t first = std::max(local.start - passed, std::int64_t{0}),
                       end = std::min(local.end() - passed, interval.size);
    if (first < end) part.push_back({interval.start + first, end - first});
    passed += interval.size;
  }
  return part;
}

void visit_runs(const Shape& shape, const Region& region, std::size_t dim, std::size_t whole_from, std::int64_t outer,
                const std::function<void(Interval)>& visit) {
  const std::int64_t inner =
      dim + 1 < whole_from ? 0 : elements(Shape(shape.begin() + static_cast<std::ptrdiff_t>(dim) + 1, shape.end()));
  for (const Interval& interval : region[dim]) {
    const std::int64_t first = outer * shape[dim] + interval.start;
    if (dim + 1 >= whole_from) {
      visit({first * inner, interval.size * inner});
      continue;
    }
    for (std::int64_t i = 0; i < interval.size; ++i) visit_runs(shape, region, dim + 1, whole_from, first + i, visit);
  }
}

}  // namespace

void for_each_piece(const Region& region, Interval range, std::int64_t most,
                    const std::function<void(const Region&, std::int64_t)>& visit) {
  const Shape shape = local_shape(region);
  for (std::int64_t at = range.start; at < range.end();) {
    const std::int64_t room = std::min(most, range.end() - at);
    Region piece = region;
    std::int64_t stride = elements(shape), count = 1;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      stride /= shape[dim];
      const std::int64_t index = at / stride % shape[dim];
      const bool takes_rows = at % stride == 0 && stride <= room;
      const std::int64_t rows = takes_rows ? std::min(shape[dim] - index, room / stride) : 1;
      piece[dim] = part_of(region[dim], {index, rows});
      count = rows * stride;
      if (takes_rows) break;
    }
    visit(piece, at);
    at += count;
  }
}

void for_each_run(const Shape& shape, const Region& region, const std::function<void(Interval)>& visit) {
  if (shape.empty()) return visit({0, 1});
  std::size_t whole_from = shape.size();
  while (whole_from > 0 && region[whole_from - 1] == std::vector{Interval{0, shape[whole_from - 1]}}) --whole_from;
  visit_runs(shape, region, 0, whole_from, 0, visit);
}

Shape coordinates_in(const Region& region, std::int64_t place) {
  Shape coordinates = local_shape(region);
  for (std::size_t dim = region.size(); dim-- > 0;) {
    const std::int64_t size = coordinates[dim];
    coordinates[dim] = part_of(region[dim], {place % size, 1}).at(0).start;
    place /= size;
  }
  return coordinates;
}

}  // namespace meshwright
