#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::store {

/// One Zstandard frame.
std::string compress(std::string_view bytes);
std::string decompress(std::string_view frame);

/// A trace column: the differences between neighbours as little-endian 64-bit integers, compressed.
template <typename Integer>
std::string pack_column(const std::vector<Integer>& column) {
  std::vector<std::int64_t> steps(column.begin(), column.end());
  for (auto i = std::ssize(steps) - 1; i > 0; --i) steps[i] -= steps[i - 1];
  return compress({reinterpret_cast<const char*>(steps.data()), steps.size() * sizeof(std::int64_t)});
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

/// Names a stored plan by its whole text.
std::string digest(std::string_view bytes);

}  // namespace meshwright::store
