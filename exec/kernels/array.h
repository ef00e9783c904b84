#pragma once

#include <cstdint>

#include "model/mesh/numeric.h"

namespace meshwright::kernels {

/// Reals that are stored as float32, bfloat16 or float16, and computed on as float.
struct Array {
  void* data = nullptr;
  DType dtype = DType::kFloat32;

  MESHWRIGHT_ANYWHERE Array operator+(std::int64_t elements) const {
    return {static_cast<char*>(data) + elements * (dtype == DType::kFloat32 ? 4 : 2), dtype};
  }

  MESHWRIGHT_ANYWHERE float operator[](int index) const {
    if (dtype == DType::kFloat32) return static_cast<const float*>(data)[index];
    if (dtype == DType::kBFloat16) return static_cast<const BFloat16*>(data)[index].to_float();
    return static_cast<const Float16*>(data)[index].to_float();
  }

  MESHWRIGHT_ANYWHERE void set(int index, float value) const {
    if (dtype == DType::kFloat32) {
      static_cast<float*>(data)[index] = value;
    } else if (dtype == DType::kBFloat16) {
      static_cast<BFloat16*>(data)[index] = BFloat16::from_float(value);
    } else {
      static_cast<Float16*>(data)[index] = Float16::from_float(value);
    }
  }
};

/// An array that a team's loop walks, handing each element to the loop's function: as a float if it only reads it,
/// and else as a float&. With kIsTyped it is known to be float32.
template <bool kDoesLoad, bool kDoesStore, bool kIsTyped>
struct LoopOperand {
  static constexpr bool kLoads = kDoesLoad, kStores = kDoesStore, kTyped = kIsTyped;
  Array at;
};
MESHWRIGHT_ANYWHERE LoopOperand<true, false, false> reads(Array at) { return {at}; }
MESHWRIGHT_ANYWHERE LoopOperand<false, true, false> writes(Array at) { return {at}; }
MESHWRIGHT_ANYWHERE LoopOperand<true, true, false> updates(Array at) { return {at}; }
MESHWRIGHT_ANYWHERE LoopOperand<true, false, true> reads(const float* at) { return {{const_cast<float*>(at)}}; }
MESHWRIGHT_ANYWHERE LoopOperand<false, true, true> writes(float* at) { return {{at}}; }
MESHWRIGHT_ANYWHERE LoopOperand<true, true, true> updates(float* at) { return {{at}}; }

MESHWRIGHT_ANYWHERE std::int64_t pieces(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

/// One of the equal parts of a range, the last of them short.
struct Piece {
  std::int64_t start;
  int size;

  MESHWRIGHT_ANYWHERE Piece(std::int64_t index, std::int64_t count, int most)
      : start(index * most), size(count - start < most ? static_cast<int>(count - start) : most) {}
};

}  // namespace meshwright::kernels
