#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "model/mesh/dtype.h"

#ifdef __CUDACC__
#define MESHWRIGHT_ANYWHERE __host__ __device__ inline
#else
#define MESHWRIGHT_ANYWHERE inline
#endif

/// Element types, conversions and reductions that give the same bits on a CPU and on a GPU.
namespace meshwright {

template <class To, class From>
MESHWRIGHT_ANYWHERE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// A binary floating-point number narrower than float. Without an infinity, only the highest pattern is a NaN and
/// overflow saturates, as in CUDA and NCCL.
template <class Bits, int kFractionBits, bool kHasInfinity = true>
struct NarrowFloat {
  static constexpr int kSignShift = 8 * sizeof(Bits) - 1;
  static constexpr int kDropped = 23 - kFractionBits;  // of a float's fraction
  static constexpr std::uint32_t kBias = (1U << (kSignShift - kFractionBits - 1)) - 1;
  static constexpr std::uint32_t kNan = (1U << kSignShift) - 1;
  static constexpr std::uint32_t kOverflow = kHasInfinity ? kNan >> kFractionBits << kFractionBits : kNan - 1;
  static constexpr std::uint32_t kRebias = (127 - kBias) << 23;
  /// As float bits: the power of two whose last place is this type's smallest subnormal.
  static constexpr std::uint32_t kSubnormalScale = (127 - kBias + kDropped + 1) << 23;

  Bits bits;

  /// Rounds to nearest, ties to even. It selects rather than branches, so that loops over it vectorise.
  static MESHWRIGHT_ANYWHERE NarrowFloat from_float(float value) {
    const auto raw = same_bits<std::uint32_t>(value);
    const std::uint32_t size = raw & 0x7fffffffU;
    std::uint32_t rounded = (size - kRebias + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
    if constexpr (kRebias != 0) {
      const float aligned = same_bits<float>(size) + same_bits<float>(kSubnormalScale);
      rounded = size < kRebias + (1U << 23) ? same_bits<std::uint32_t>(aligned) - kSubnormalScale : rounded;
      rounded = rounded > kOverflow ? kOverflow : rounded;
    }
    rounded = size > 0x7f800000U ? kNan : rounded;
    return {static_cast<Bits>(rounded | raw >> 31 << kSignShift)};
  }

  /// Goes through a float rounded to odd, which makes the two roundings equal to one.
  static MESHWRIGHT_ANYWHERE NarrowFloat from_double(double value) {
    const auto nearest = static_cast<float>(value);
    auto raw = same_bits<std::uint32_t>(nearest);
    if (nearest < value || nearest > value) raw = (raw - ((nearest > value) == (value > 0) ? 1 : 0)) | 1;
    return from_float(same_bits<float>(raw));
  }

  MESHWRIGHT_ANYWHERE float to_float() const {
    if constexpr (kRebias == 0) {
      return same_bits<float>(static_cast<std::uint32_t>(bits) << kDropped);
    } else {
      const std::uint32_t size = bits & kNan;
      const float subnormal = same_bits<float>(kSubnormalScale + size) - same_bits<float>(kSubnormalScale);
      std::uint32_t raw = (size << kDropped) + kRebias;
      raw = size >> kFractionBits == 0 ? same_bits<std::uint32_t>(subnormal) : raw;
      raw = size >= (kHasInfinity ? kOverflow : kNan) ? raw | 0x7f800000U : raw;
      return same_bits<float>(raw | static_cast<std::uint32_t>(bits) >> kSignShift << 31);
    }
  }
};

using Float16 = NarrowFloat<std::uint16_t, 10>;
using BFloat16 = NarrowFloat<std::uint16_t, 7>;
using Float8E4M3 = NarrowFloat<std::uint8_t, 3, false>;
using Float8E5M2 = NarrowFloat<std::uint8_t, 2>;

/// A byte that is true unless it is zero. Unlike for `bool`, every pattern is valid.
struct Bool {
  std::uint8_t bits;
};

template <class T>
inline constexpr bool kIsNarrowFloat = std::is_class_v<T> && !std::is_same_v<T, Bool>;

/// The element as a built-in number, exactly.
template <class T>
MESHWRIGHT_ANYWHERE auto widen(T value) {
  if constexpr (kIsNarrowFloat<T>) {
    return value.to_float();
  } else if constexpr (std::is_same_v<T, Bool>) {
    return static_cast<std::uint8_t>(value.bits != 0);
  } else {
    return value;
  }
}

/// Casts between any two element types. Reals round to nearest even. A real becomes an integer by truncation, held to
/// the integer's range (so an infinity gives its extreme), and a NaN gives zero. Integers wrap.
template <class To, class From>
MESHWRIGHT_ANYWHERE To convert(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(widen(from));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<std::uint8_t>(from != 0)};
  } else if constexpr (kIsNarrowFloat<To> && std::is_same_v<From, float>) {
    return To::from_float(from);
  } else if constexpr (kIsNarrowFloat<To>) {
    return To::from_double(static_cast<double>(from));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr auto kHighest = static_cast<To>(~0ULL >> (64 - 8 * sizeof(To) + std::is_signed_v<To>));
    constexpr auto kLowest = static_cast<To>(~kHighest);
    if (from >= static_cast<From>(kHighest)) return kHighest;
    if (from > static_cast<From>(kLowest)) return static_cast<To>(from);
    return from < 0 ? kLowest : 0;
  } else {
    return static_cast<To>(from);
  }
}

/// The element that a fill with `value` writes: minus infinity is the type's lowest value, false included.
template <class T>
MESHWRIGHT_ANYWHERE T fill_element(double value) {
  return convert<T>(std::is_same_v<T, Bool> && value < -1.7976931348623157e308 ? 0.0 : value);
}

/// One step of a reduction; kAvg sums, and the caller divides. Integers wrap, and a NaN wins a maximum or minimum.
/// On Bool, sum and max are `or`, and prod and min are `and`.
template <class T>
MESHWRIGHT_ANYWHERE T combine(Reduction reduction, T left, T right) {
  if constexpr (std::is_class_v<T>) {
    return convert<T>(combine(reduction, widen(left), widen(right)));
  } else {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    switch (reduction) {
      case Reduction::kMax:
        return left > right || left != left ? left : right;  // NOLINT(misc-redundant-expression): a NaN test
      case Reduction::kMin:
        return left < right || left != left ? left : right;  // NOLINT(misc-redundant-expression): a NaN test
      case Reduction::kProd:
        return static_cast<T>(static_cast<Wrapping>(left) * static_cast<Wrapping>(right));
      default:
        return static_cast<T>(static_cast<Wrapping>(left) + static_cast<Wrapping>(right));
    }
  }
}

/// value * multiply / divide, rounded once. With whole factors an integer stays exact, and its quotient truncates.
template <class T>
MESHWRIGHT_ANYWHERE T scale(T value, double multiply, double divide) {
  if constexpr (std::is_integral_v<T>) {
    const auto times = convert<std::int64_t>(multiply);
    const auto parts = convert<std::int64_t>(divide);
    if (static_cast<double>(times) == multiply && static_cast<double>(parts) == divide && parts > 0) {
      return static_cast<T>(combine<std::int64_t>(Reduction::kProd, value, times) / parts);
    }
  }
  return convert<T>(convert<double>(value) * multiply / divide);
}

/// Calls `visitor` with a value of the element type that `dtype` names.
template <class Visitor>
MESHWRIGHT_ANYWHERE auto visit_dtype(DType dtype, Visitor visitor) {
  switch (dtype) {
    // clang-format off
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: return visitor(double{});
    case DType::kFloat16: return visitor(Float16{});
    case DType::kBFloat16: return visitor(BFloat16{});
    case DType::kFloat8E4M3: return visitor(Float8E4M3{});
    case DType::kFloat8E5M2: return visitor(Float8E5M2{});
    case DType::kInt64: return visitor(std::int64_t{});
    case DType::kInt32: return visitor(std::int32_t{});
    case DType::kInt16: return visitor(std::int16_t{});
    case DType::kInt8: return visitor(std::int8_t{});
    case DType::kBool: return visitor(Bool{});
    default: return visitor(std::uint8_t{});
      // clang-format on
  }
}

}  // namespace meshwright
