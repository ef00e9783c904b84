#pragma once

#include <cstddef>
#include <vector>

#include "model/mesh/dtype.h"
#include "model/plan/op.h"

namespace meshwright::stored {

/// Equal elements of two strided arrays, as the fewest loops: `run` adjacent in both, repeated along each axis.
struct Walk {
  std::int64_t run = 1;
  std::vector<Move::Axis> axes;  // by falling source stride

  Walk(const Shape& sizes, const Shape& from_strides, const Shape& to_strides);

  /// Calls visit(from, to) with the element offsets of each run.
  template <typename Visit>
  void for_each_run(Visit&& visit, std::size_t axis = 0, std::int64_t from = 0, std::int64_t to = 0) const {
    if (axis == axes.size()) return visit(from, to);
    for (std::int64_t i = 0; i < axes[axis].count; ++i) {
      for_each_run(visit, axis + 1, from + i * axes[axis].from_stride, to + i * axes[axis].to_stride);
    }
  }
  /// Returns how many values overflowed.
  std::int64_t copy(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype) const;
};

}  // namespace meshwright::stored
