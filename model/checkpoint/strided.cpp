#include "model/checkpoint/strided.h"

#include <algorithm>

#include "model/checkpoint/cast.h"

namespace meshwright::stored {

Walk::Walk(const Shape& sizes, const Shape& from_strides, const Shape& to_strides) {
  std::vector<Move::Axis> given;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != 1) given.push_back({sizes[dim], from_strides[dim], to_strides[dim]});
  }
  std::sort(given.begin(), given.end(), [](const auto& a, const auto& b) { return a.from_stride < b.from_stride; });
  axes = {{1, 1, 1}};
  for (const Move::Axis& axis : given) {
    Move::Axis& inner = axes.back();
    if (axis.from_stride == inner.count * inner.from_stride && axis.to_stride == inner.count * inner.to_stride) {
      inner.count *= axis.count;
    } else {
      axes.push_back(axis);
    }
  }
  std::reverse(axes.begin(), axes.end());
  run = axes.back().count;
  axes.pop_back();
}

std::int64_t Walk::copy(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype) const {
  const std::int64_t from_size = size_of(from_dtype), to_size = size_of(to_dtype);
  std::int64_t overflows = 0;
  for_each_run([&](std::int64_t source, std::int64_t target) {
    overflows += cast_elements(from + source * from_size, from_dtype, to + target * to_size, to_dtype, run);
  });
  return overflows;
}

}  // namespace meshwright::stored
