#pragma once

#include <cstdint>

#include "model/mesh/numeric.h"

/// The bodies of the kernels that move many strided boxes in one launch.
///
/// A box is cut into units: 1 to 16 bytes in a plain copy, and elements if there is arithmetic. A block of threads
/// takes one tile of one box's units, and neighbouring threads take neighbouring units.
namespace meshwright::cuda {

inline constexpr int kTileThreads = 256;
/// A thread loads all its units before it stores any, so that the loads overlap.
inline constexpr int kThreadUnits = 4;
inline constexpr int kTileUnits = kTileThreads * kThreadUnits;

/// Strides count bytes.
struct BoxAxis {
  std::uint64_t count;
  std::uint64_t reciprocal;  // (2^64 - 1) / count
  std::int64_t from_stride, to_stride;

  /// Divides `index` by the count and returns the remainder. A GPU has no instruction that divides.
  MESHWRIGHT_ANYWHERE std::int64_t split(std::uint64_t& index) const {
#ifdef __CUDA_ARCH__
    const std::uint64_t estimate = __umul64hi(index, reciprocal);
#else
    const auto estimate = static_cast<std::uint64_t>(static_cast<__uint128_t>(index) * reciprocal >> 64);
#endif
    const std::uint64_t rest = index - estimate * count;
    index = rest < count ? estimate : estimate + 1;
    return static_cast<std::int64_t>(rest < count ? rest : rest - count);
  }
};

struct Box {
  const char* from;
  char* to;
  std::int64_t units;
  std::int64_t first_tile;
  std::int64_t first_axis;  // axes go innermost first, beginning with the run
  std::int32_t axis_count;
  std::int32_t unit_bytes;
};

/// The units of one thread. Those past the end of the box repeat the box's first, so they may be read but not written.
struct Places {
  const char* from[kThreadUnits];
  char* to[kThreadUnits];
  bool inside[kThreadUnits];
  int unit_bytes;
};

template <class Function>
MESHWRIGHT_ANYWHERE void for_units(Function function) {
  static_assert(kThreadUnits == 4, "spelled out so that arrays of units stay in registers");
  function(0);
  function(1);
  function(2);
  function(3);
}

struct BoxTable {
  const Box* boxes;
  const BoxAxis* axes;
  std::int64_t box_count;
  std::int64_t tiles;

  MESHWRIGHT_ANYWHERE Box box_of(std::int64_t tile) const {
    std::int64_t low = 0;
    for (std::int64_t high = box_count; high - low > 1;) {
      const std::int64_t middle = (low + high) / 2;
      (boxes[middle].first_tile <= tile ? low : high) = middle;
    }
    return boxes[low];
  }

  MESHWRIGHT_ANYWHERE Places locate(std::int64_t tile, int thread) const {
    const Box box = box_of(tile);
    Places places{{}, {}, {}, box.unit_bytes};
    std::uint64_t index[kThreadUnits];
    for_units([&](int k) {
      const std::int64_t unit = (tile - box.first_tile) * kTileUnits + (k * kTileThreads + thread);
      places.inside[k] = unit < box.units;
      places.from[k] = box.from;
      places.to[k] = box.to;
      index[k] = places.inside[k] ? unit : 0;
    });
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int number = 0; number < box.axis_count; ++number) {
      const BoxAxis axis = axes[box.first_axis + number];
      for_units([&](int k) {
        const std::int64_t step = axis.split(index[k]);
        places.from[k] += step * axis.from_stride;
        places.to[k] += step * axis.to_stride;
      });
    }
    return places;
  }
};

struct alignas(16) WidestUnit {
  std::uint32_t words[4];
};

struct MoveBoxes {
  BoxTable table;

  MESHWRIGHT_ANYWHERE void operator()(std::int64_t tile, int thread) const {
    const Places places = table.locate(tile, thread);
    if (places.unit_bytes == 16) return move<WidestUnit>(places);
    if (places.unit_bytes == 8) return move<std::uint64_t>(places);
    if (places.unit_bytes == 4) return move<std::uint32_t>(places);
    if (places.unit_bytes == 2) return move<std::uint16_t>(places);
    move<std::uint8_t>(places);
  }

  template <class Unit>
  static MESHWRIGHT_ANYWHERE void move(const Places& places) {
    Unit units[kThreadUnits];
    for_units([&](int k) { units[k] = *reinterpret_cast<const Unit*>(places.from[k]); });
    for_units([&](int k) {
      if (places.inside[k]) *reinterpret_cast<Unit*>(places.to[k]) = units[k];
    });
  }
};

/// Holds an element of any type exactly. Casts go through it, which takes 12 + 36 pieces of code rather than 144.
struct AnyElement {
  enum Kind { kFloat, kDouble, kInteger } kind;
  std::uint64_t bits;

  template <class T>
  static MESHWRIGHT_ANYWHERE AnyElement of(T element) {
    const auto value = widen(element);
    if constexpr (std::is_same_v<decltype(value), const float>) {
      return {kFloat, same_bits<std::uint32_t>(value)};
    } else if constexpr (std::is_same_v<decltype(value), const double>) {
      return {kDouble, same_bits<std::uint64_t>(value)};
    } else {
      return {kInteger, static_cast<std::uint64_t>(value)};
    }
  }

  template <class T>
  MESHWRIGHT_ANYWHERE T as() const {
    if (kind == kFloat) return convert<T>(same_bits<float>(static_cast<std::uint32_t>(bits)));
    return kind == kDouble ? convert<T>(same_bits<double>(bits)) : convert<T>(static_cast<std::int64_t>(bits));
  }
};

/// to = combine(to, cast(from)) * multiply / divide.
struct ComputeBoxes {
  BoxTable table;
  DType from_dtype, to_dtype;
  bool combines, scales;
  Reduction reduction;
  double multiply, divide;

  MESHWRIGHT_ANYWHERE void operator()(std::int64_t tile, int thread) const {
    const Places places = table.locate(tile, thread);
    AnyElement loaded[kThreadUnits];
    visit_dtype(from_dtype, [&](auto type) {
      for_units([&](int k) { loaded[k] = AnyElement::of(*reinterpret_cast<const decltype(type)*>(places.from[k])); });
    });
    visit_dtype(to_dtype, [&](auto type) { store<decltype(type)>(places, loaded); });
  }

  template <class T>
  MESHWRIGHT_ANYWHERE void store(const Places& places, const AnyElement (&loaded)[kThreadUnits]) const {
    T values[kThreadUnits];
    for_units([&](int k) { values[k] = loaded[k].as<T>(); });
    if (combines) {
      for_units([&](int k) { values[k] = combine(reduction, *reinterpret_cast<const T*>(places.to[k]), values[k]); });
    }
    if (scales) for_units([&](int k) { values[k] = scale(values[k], multiply, divide); });
    for_units([&](int k) {
      if (places.inside[k]) *reinterpret_cast<T*>(places.to[k]) = values[k];
    });
  }
};

}  // namespace meshwright::cuda
