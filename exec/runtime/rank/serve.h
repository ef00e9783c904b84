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

/// Carries out the hub's orders until there are no more, and gives the exit status: 0, or 3 if the run failed. After a
/// failure threads may be stuck in a back end, so the process should end without running destructors.
int serve(const RankSetting& setting, Descriptor hub);

}  // namespace meshwright
