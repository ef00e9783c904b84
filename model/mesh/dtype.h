#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace meshwright {

class Field;

/// The numbers are part of the back-end interface: add at the end.
enum class DType : std::uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kFloat8E4M3,
  kFloat8E5M2,
  kInt64,
  kInt32,
  kInt8,
  kUInt8,
  kBool,
  kInt16,
};
inline constexpr int kDTypes = 12;

/// How partial values combine.
enum class Reduction : std::uint8_t { kSum, kMax, kMin, kAvg, kProd };

constexpr std::int64_t size_of(DType dtype) {
  constexpr std::int64_t kSizes[kDTypes] = {4, 8, 2, 2, 1, 1, 8, 4, 1, 1, 1, 2};
  return kSizes[static_cast<int>(dtype)];
}
constexpr bool is_floating(DType dtype) { return dtype <= DType::kFloat8E5M2; }

std::string_view name_of(DType dtype);
std::string_view name_of(Reduction reduction);

/// Takes our names, and PyTorch's, Paddle's, NumPy's and the usual short ones.
std::optional<DType> parse_dtype(std::string_view text);
DType read_dtype(const Field& field);

}  // namespace meshwright
