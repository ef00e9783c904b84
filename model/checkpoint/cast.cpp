#include "model/checkpoint/cast.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "model/mesh/numeric.h"

namespace meshwright {
namespace {

/// The values from which a cast overflows: those at or beyond either bound.
std::pair<double, double> overflow_bounds(DType dtype) {
  const auto both = [](double bound) { return std::pair(-bound, bound); };
  switch (dtype) {
    case DType::kFloat32:
      return both(0x1.ffffffp127);
    case DType::kBFloat16:
      return both(0x1.ffp127);
    case DType::kFloat16:
      return both(65520);
    case DType::kFloat8E4M3:
      return both(std::nextafter(464.0F, 465.0F));
    case DType::kFloat8E5M2:
      return both(61440);
    case DType::kFloat64:
    case DType::kBool:
      return both(std::numeric_limits<double>::infinity());
    case DType::kUInt8:
      return {-1, 256};
    default: {
      const double half = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)) - 1);
      return {dtype == DType::kInt64 ? -0x1.000002p63 : -half - 1, half};
    }
  }
}

template <typename Wide>
std::int32_t count_beyond(const Wide* values, std::int64_t count, std::pair<double, double> bounds) {
  using Real = std::conditional_t<std::is_same_v<Wide, float>, float, double>;
  const auto low = convert<Real>(bounds.first), high = convert<Real>(bounds.second);
  std::int32_t beyond = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<Real>(values[i]);
    const std::int32_t outside = (value <= low ? 1 : 0) + (value >= high ? 1 : 0);
    beyond += std::abs(value) <= std::numeric_limits<Real>::max() ? outside : 0;
  }
  return beyond;
}

/// `Wide` holds every source value exactly. Going through it takes 24 loops where each pair would take 144.
template <typename Wide>
std::int64_t cast_through(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count) {
  constexpr std::int64_t kBlock = 1024;
  Wide block[kBlock];
  const auto bounds = overflow_bounds(to_dtype);
  std::int64_t overflows = 0;
  for (std::int64_t done = 0; done < count; done += kBlock) {
    const std::int64_t size = std::min(kBlock, count - done);
    visit_dtype(from_dtype, [&block, size, source = from + done * size_of(from_dtype)](auto value) {
      for (std::int64_t i = 0; i < size; ++i) {
        std::memcpy(&value, source + i * sizeof value, sizeof value);
        block[i] = convert<Wide>(value);
      }
    });
    overflows += count_beyond(block, size, bounds);
    visit_dtype(to_dtype, [&block, size, target = to + done * size_of(to_dtype)](auto value) {
      for (std::int64_t i = 0; i < size; ++i) {
        value = convert<decltype(value)>(block[i]);
        std::memcpy(target + i * sizeof value, &value, sizeof value);
      }
    });
  }
  return overflows;
}

}  // namespace

std::int64_t cast_elements(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count) {
  if (count == 0) return 0;
  if (from_dtype == to_dtype) {
    std::memcpy(to, from, count * size_of(to_dtype));
    return 0;
  }
  if (!is_floating(from_dtype)) return cast_through<std::int64_t>(from, from_dtype, to, to_dtype, count);
  if (from_dtype == DType::kFloat64) return cast_through<double>(from, from_dtype, to, to_dtype, count);
  return cast_through<float>(from, from_dtype, to, to_dtype, count);
}

}  // namespace meshwright
