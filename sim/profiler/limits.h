#pragma once

#include <cstdint>

/// The limits on one trace file that docs/traces.md states.
namespace meshwright::profiler {

inline constexpr std::int64_t kFileBytes = std::int64_t{64} << 30;  // unzipped
inline constexpr std::size_t kEventBytes = std::size_t{64} << 20;
inline constexpr std::size_t kEvents = 200'000'000;
inline constexpr std::size_t kNames = 2'000'000;

}  // namespace meshwright::profiler
