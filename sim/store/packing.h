#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace meshwright::store {

/// Gives its bytes a piece at a time, so that they are never all in memory.
using Pieces = std::function<void(const std::function<void(std::string_view)>& take)>;

/// One Zstandard frame.
std::string compress(std::string_view bytes);
std::string compress(const Pieces& pieces, std::optional<std::size_t> size = std::nullopt);
std::string decompress(std::string_view frame);

/// A trace column: the differences between neighbours as little-endian 64-bit integers, compressed.
template <typename Integer>
std::string pack_column(const std::vector<Integer>& column) {
  if (column.empty()) return {};
  const auto pieces = [&](const auto& take) {
    constexpr std::size_t kPiece = 16384;
    std::vector<std::int64_t> steps(std::min(kPiece, column.size()));
    std::int64_t last = 0;
    for (std::size_t first = 0; first < column.size(); first += kPiece) {
      const std::size_t count = std::min(kPiece, column.size() - first);
      for (std::size_t i = 0; i < count; ++i) steps[i] = column[first + i] - std::exchange(last, column[first + i]);
      take({reinterpret_cast<const char*>(steps.data()), count * sizeof(std::int64_t)});
    }
  };
  return compress(pieces, column.size() * sizeof(std::int64_t));
}

template <typename Integer>
void unpack_column(std::string_view frame, std::vector<Integer>& column) {
  const std::string bytes = decompress(frame);
  column.resize(bytes.size() / sizeof(std::int64_t));
  std::uint64_t sum = 0, step = 0;
  for (std::size_t i = 0; i < column.size(); ++i) {
    bytes.copy(reinterpret_cast<char*>(&step), sizeof step, i * sizeof step);
    column[i] = static_cast<Integer>(sum += step);
  }
}

struct Packed {
  std::string digest;  // names it by its whole text
  std::string frame;
};
Packed pack_text(const Pieces& pieces);

}  // namespace meshwright::store
