#pragma once

#include "exec/launch/socket.h"
#include "model/mesh/region.h"

namespace meshwright {

/// The steps of which a rank keeps every op's times, counted from the last.
inline constexpr std::int64_t kTracedSteps = 32;

struct RankSetting {
  Rank rank = 0;
  double timeout_s = 0;
  /// A launcher started this process, so it answers signals and prints a failure itself.
  bool launched = false;
};

/// Carries out the hub's orders until there are no more, and ends the process: with 0, or with 3 if the run failed.
[[noreturn]] void serve(const RankSetting& setting, Descriptor hub);

}  // namespace meshwright
