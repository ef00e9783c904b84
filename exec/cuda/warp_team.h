#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "exec/cuda/boxes.h"
#include "exec/kernels/array.h"

#ifdef __CUDA_ARCH__
#define MESHWRIGHT_UNROLLED _Pragma("unroll")
#define MESHWRIGHT_ROLLED _Pragma("unroll 1")
#else
#define MESHWRIGHT_UNROLLED
#define MESHWRIGHT_ROLLED
#endif

namespace meshwright::cuda {

inline constexpr int kWarp = 32;
/// The adjacent elements that a lane takes at once: 16 bytes of a 16-bit type.
inline constexpr int kPacket = 8;

/// The two 16-bit elements of a word, the first in its low half. A GPU converts them with one instruction.
template <class T>
MESHWRIGHT_ANYWHERE std::uint32_t word_of(float first, float second) {
#ifdef __CUDA_ARCH__
  std::uint32_t word;
  if constexpr (std::is_same_v<T, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  }
  return word;
#else
  return T::from_float(first).bits | std::uint32_t{T::from_float(second).bits} << 16;
#endif
}

template <class T>
MESHWRIGHT_ANYWHERE float half_of(std::uint32_t word, int half) {
  const auto bits = static_cast<std::uint16_t>(word >> 16 * half);
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#endif
  return T{bits}.to_float();
}

/// A packet of one operand in registers. An Array's elements are of type T.
template <class T, class Operand>
struct Packet {
  using Element = std::conditional_t<Operand::kTyped, float, T>;
  static constexpr int kUnitElements = sizeof(WidestUnit) / sizeof(Element);

  WidestUnit* units;
  float values[kPacket] = {};

  MESHWRIGHT_ANYWHERE Packet(const Operand& operand, int start)
      : units(reinterpret_cast<WidestUnit*>(static_cast<Element*>(operand.at.data) + start)) {
    if constexpr (Operand::kLoads) {
      MESHWRIGHT_UNROLLED
      for (int first = 0; first < kPacket; first += kUnitElements) load(units[first / kUnitElements], values + first);
    }
  }

  MESHWRIGHT_ANYWHERE void store() const {
    if constexpr (Operand::kStores) {
      MESHWRIGHT_UNROLLED
      for (int first = 0; first < kPacket; first += kUnitElements) units[first / kUnitElements] = unit(values + first);
    }
  }

  static MESHWRIGHT_ANYWHERE void load(const WidestUnit unit, float* to) {
    MESHWRIGHT_UNROLLED
    for (int i = 0; i < kUnitElements; ++i) {
      if constexpr (std::is_same_v<Element, float>) {
        to[i] = same_bits<float>(unit.words[i]);
      } else {
        to[i] = half_of<T>(unit.words[i / 2], i % 2);
      }
    }
  }

  static MESHWRIGHT_ANYWHERE WidestUnit unit(const float* from) {
    const auto word = [from](int i) {
      if constexpr (std::is_same_v<Element, float>) {
        return same_bits<std::uint32_t>(from[i]);
      } else {
        return word_of<T>(from[2 * i], from[2 * i + 1]);
      }
    };
    return {{word(0), word(1), word(2), word(3)}};
  }
};

/// One element of an operand of any type and alignment.
template <class Operand>
struct Single {
  kernels::Array at;
  float values[1];

  MESHWRIGHT_ANYWHERE Single(const Operand& operand, int index)
      : at(operand.at + index), values{Operand::kLoads ? at[0] : 0} {}

  MESHWRIGHT_ANYWHERE void store() const {
    if constexpr (Operand::kStores) at.set(0, values[0]);
  }
};

/// The team of exec/kernels/layer_bodies.h. All lanes of a warp have one task, so all reach each shuffle.
struct WarpTeam {
  using Array = kernels::Array;

  int lane;
  int lanes = kWarp;

  MESHWRIGHT_ANYWHERE Array read(Array array, int /*count*/) const { return array; }
  MESHWRIGHT_ANYWHERE Array write(Array array, int /*count*/) const { return array; }
  MESHWRIGHT_ANYWHERE Array update(Array array, int /*count*/, bool /*keep*/) const { return array; }
  MESHWRIGHT_ANYWHERE float exp(float x) const { return expf(x); }

  template <class Function>
  MESHWRIGHT_ANYWHERE void each(int count, Function function) const {
    for (int i = lane; i < count; i += lanes) function(i);
  }

  /// The type is tested once, outside the loop. What does not fill an aligned packet goes element by element.
  template <class Function, class... Operands>
    requires(sizeof...(Operands) > 0)
  MESHWRIGHT_ANYWHERE void each(int count, Function function, Operands... operands) const {
    int start = lane * kPacket;
    if ((reinterpret_cast<std::uintptr_t>(operands.at.data) | ...) % sizeof(WidestUnit) == 0) {
      if (all_are(DType::kFloat32, operands...)) {
        start = whole_packets<float>(count, function, operands...);
      } else if (all_are(DType::kBFloat16, operands...)) {
        start = whole_packets<BFloat16>(count, function, operands...);
      } else if (all_are(DType::kFloat16, operands...)) {
        start = whole_packets<Float16>(count, function, operands...);
      }
    }
    for (; start < count; start += lanes * kPacket) {
      MESHWRIGHT_ROLLED
      for (int i = start; i < start + kPacket && i < count; ++i) apply<1>(i, function, Single(operands, i)...);
    }
  }

  template <class Function, class... Operands>
  MESHWRIGHT_ANYWHERE float sum(int count, Function function, Operands... operands) const {
    float total = 0;
    each(
        count, [&](int i, auto&... values) { total += function(i, values...); }, operands...);
    for (int distance = kWarp / 2; distance > 0; distance /= 2) total += from_lane(distance, total);
    return total;
  }

  template <class Function, class... Operands>
  MESHWRIGHT_ANYWHERE float max(int count, Function function, Operands... operands) const {
    float most = -INFINITY;
    each(
        count, [&](int i, auto&... values) { most = fmaxf(most, function(i, values...)); }, operands...);
    for (int distance = kWarp / 2; distance > 0; distance /= 2) most = fmaxf(most, from_lane(distance, most));
    return most;
  }

  template <class Function>
  MESHWRIGHT_ANYWHERE void side_by_side(int rows, int width, Function function) const {
    int wanted = 1;
    while (wanted < kWarp && wanted * kPacket < width) wanted *= 2;
    const WarpTeam part{lane % wanted, wanted};
    for (int row = lane / wanted; row < rows; row += kWarp / wanted) function(part, row);
  }

 private:
  template <class... Operands>
  static MESHWRIGHT_ANYWHERE bool all_are(DType dtype, const Operands&... operands) {
    return ((Operands::kTyped || operands.at.dtype == dtype) && ...);
  }

  template <int kCount, class Function, class... Held>
  static MESHWRIGHT_ANYWHERE void apply(int start, const Function& function, Held... held) {
    MESHWRIGHT_UNROLLED
    for (int i = 0; i < kCount; ++i) function(start + i, held.values[i]...);
    (held.store(), ...);
  }

  /// Returns where this lane's next packet would start.
  template <class T, class Function, class... Operands>
  MESHWRIGHT_ANYWHERE int whole_packets(int count, const Function& function, const Operands&... operands) const {
    int start = lane * kPacket;
    MESHWRIGHT_ROLLED
    for (; start <= count - kPacket; start += lanes * kPacket) {
      apply<kPacket>(start, function, Packet<T, Operands>(operands, start)...);
    }
    return start;
  }

  static MESHWRIGHT_ANYWHERE float from_lane([[maybe_unused]] int distance, float value) {
#if defined(__CUDA_ARCH__) || !defined(__CUDACC__)  // nvcc's pass for the host has no shuffle, and never runs this
    constexpr unsigned kAllLanes = 0xffffffffU;
    value = __shfl_xor_sync(kAllLanes, value, distance);
#endif
    return value;
  }
};

}  // namespace meshwright::cuda
