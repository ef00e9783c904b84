#pragma once

#include <concepts>
#include <type_traits>

namespace meshwright {

/// Both are for a total of at least 0 and a positive divisor.
template <std::integral Total, std::integral Divisor>
constexpr std::common_type_t<Total, Divisor> divide_up(Total total, Divisor parts) {
  return (total + parts - 1) / parts;
}

template <std::integral Total, std::integral Divisor>
constexpr std::common_type_t<Total, Divisor> round_up(Total total, Divisor unit) {
  return divide_up(total, unit) * unit;
}

}  // namespace meshwright
