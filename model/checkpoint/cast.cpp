#include "model/checkpoint/cast.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace meshwright {
namespace {

/// A float narrower than float32. Without infinities, only the all-ones pattern is not a number.
template <typename Bits, int kExponent, int kMantissa, bool kInfinities>
struct Narrow {
  static constexpr int kBias = (1 << (kExponent - 1)) - 1;
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr std::uint32_t kSign = 1U << (kExponent + kMantissa);
  static constexpr std::uint32_t kNan = kSign - 1;
  static constexpr std::uint32_t kOverflow = kInfinities ? ((1U << kExponent) - 1) << kMantissa : kNan;
  static constexpr std::uint32_t kRebias = (127U - kBias) << 23;
  /// Adding this to a tiny value leaves its subnormal form, rounded, in the sum's low bits.
  static constexpr float kSubnormalMagic = std::bit_cast<float>(kRebias + ((kDropped + 1U) << 23));

  Narrow() = default;
  explicit Narrow(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffff;
    std::uint32_t narrow = (magnitude - kRebias + (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1)) >> kDropped;
    if (kRebias != 0 && magnitude < kRebias + (1U << 23)) {
      narrow = std::bit_cast<std::uint32_t>(std::fabs(value) + kSubnormalMagic) -
               std::bit_cast<std::uint32_t>(kSubnormalMagic);
    }
    narrow = magnitude > 0x7f800000 ? kNan : std::min(narrow, kOverflow);
    bits = static_cast<Bits>(narrow | (wide >> 31) * kSign);
  }
  explicit operator float() const {
    if (kRebias == 0) return std::bit_cast<float>(std::uint32_t{bits} << kDropped);
    const std::uint32_t magnitude = bits & kNan;
    float value = std::bit_cast<float>((magnitude << kDropped) + kRebias);
    if (magnitude >> kMantissa == 0) {
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(kSubnormalMagic) + magnitude) - kSubnormalMagic;
    }
    if (magnitude >= kOverflow) value = kInfinities && magnitude == kOverflow ? INFINITY : NAN;
    return bits & kSign ? -value : value;
  }

  Bits bits;
};

struct Flag {
  std::uint8_t bits;
};

template <typename Visit>
void with_type(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat16:
      return visit(Narrow<std::uint16_t, 5, 10, true>{});
    case DType::kBFloat16:
      return visit(Narrow<std::uint16_t, 8, 7, true>{});
    case DType::kFloat8E4M3:
      return visit(Narrow<std::uint8_t, 4, 3, false>{});
    case DType::kFloat8E5M2:
      return visit(Narrow<std::uint8_t, 5, 2, true>{});
    case DType::kInt64:
      return visit(std::int64_t{});
    case DType::kInt32:
      return visit(std::int32_t{});
    case DType::kInt16:
      return visit(std::int16_t{});
    case DType::kInt8:
      return visit(std::int8_t{});
    case DType::kUInt8:
      return visit(std::uint8_t{});
    case DType::kBool:
      return visit(Flag{});
  }
}

template <typename Wide, typename Stored>
Wide widen(Stored value) {
  if constexpr (std::is_same_v<Stored, Flag>) {
    return value.bits != 0;
  } else if constexpr (std::is_arithmetic_v<Stored>) {
    return static_cast<Wide>(value);
  } else {
    return static_cast<Wide>(static_cast<float>(value));
  }
}

template <typename Stored, typename Wide>
Stored narrow(Wide value) {
  if constexpr (std::is_same_v<Stored, Flag>) {
    return {value != 0};
  } else if constexpr (std::is_integral_v<Stored> && std::is_floating_point_v<Wide>) {
    return static_cast<Stored>(std::fabs(value) < 0x1p63 ? static_cast<std::int64_t>(value) : 0);
  } else if constexpr (std::is_arithmetic_v<Stored>) {
    return static_cast<Stored>(value);
  } else {
    return Stored(static_cast<float>(value));
  }
}

template <typename Wide>
void cast_through(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count) {
  constexpr std::int64_t kBlock = 1024;
  Wide block[kBlock];
  for (std::int64_t done = 0; done < count; done += kBlock) {
    const std::int64_t size = std::min(kBlock, count - done);
    with_type(from_dtype, [&](auto value) {
      for (std::int64_t i = 0; i < size; ++i) {
        std::memcpy(&value, from + (done + i) * sizeof value, sizeof value);
        block[i] = widen<Wide>(value);
      }
    });
    with_type(to_dtype, [&](auto value) {
      for (std::int64_t i = 0; i < size; ++i) {
        value = narrow<decltype(value)>(block[i]);
        std::memcpy(to + (done + i) * sizeof value, &value, sizeof value);
      }
    });
  }
}

}  // namespace

void cast_elements(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count) {
  if (from_dtype == to_dtype) {
    std::memcpy(to, from, count * size_of(to_dtype));
  } else if (!is_floating(from_dtype)) {
    cast_through<std::int64_t>(from, from_dtype, to, to_dtype, count);
  } else if (from_dtype == DType::kFloat64) {
    cast_through<double>(from, from_dtype, to, to_dtype, count);
  } else {
    cast_through<float>(from, from_dtype, to, to_dtype, count);
  }
}

}  // namespace meshwright
