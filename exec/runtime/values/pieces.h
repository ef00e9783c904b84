#pragma once

#include <algorithm>
#include <functional>

#include "model/mesh/region.h"

namespace meshwright {

/// Cuts a row-major range of a region's elements into regions of at most `most` elements. `visit` gets each in order,
/// with the place of its first element in the whole region.
void for_each_piece(const Region& region, Interval range, std::int64_t most,
                    const std::function<void(const Region&, std::int64_t)>& visit);

/// Visits the region's runs of adjacent elements in order, as intervals of the row-major index in a tensor of `shape`.
void for_each_run(const Shape& shape, const Region& region, const std::function<void(Interval)>& visit);

/// The coordinates of the element at a row-major place in the region.
Shape coordinates_in(const Region& region, std::int64_t place);

}  // namespace meshwright
