#pragma once

#include <cstdint>

#include "model/base/error.h"
#include "model/base/limit_error.h"

namespace meshwright::engine {

/// Simulated time, in picoseconds: a kilobyte on a fast link takes only a few nanoseconds.
using Ticks = std::int64_t;
inline constexpr double kTicksPerSecond = 1e12;
/// About 46 days. Two such times add without overflow.
inline constexpr Ticks kLongest = 4'000'000'000'000'000'000;
inline constexpr Ticks kNever = INT64_MAX;

[[noreturn]] inline void refuse_long_step() {
  throw LimitError("the step would take longer than the simulator's limit of 46 days");
}

inline Ticks to_ticks(double seconds) {
  const double ticks = seconds * kTicksPerSecond + 0.5;  // rounds without a library call
  if (!(ticks < static_cast<double>(kLongest))) refuse_long_step();
  return ticks > 0 ? static_cast<Ticks>(ticks) : 0;
}

inline double to_seconds(Ticks ticks) { return static_cast<double>(ticks) / kTicksPerSecond; }

inline Ticks later_by(Ticks time, Ticks duration) {
  if (time + duration > kLongest) refuse_long_step();
  return time + duration;
}

}  // namespace meshwright::engine
