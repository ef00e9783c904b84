#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/predict/planning.h"

namespace meshwright {

/// Changes that make a training job fit.
struct Remedy {
  /// As on the command line: parallel.zero=1.
  std::vector<std::string> changes;
  double time_s = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t ranks = 0;
};

/// Of the remedies with the fewest changes, the fastest. It keeps the global batch, and the GPUs too if that can be
/// done.
std::optional<Remedy> cheapest_remedy(const Plan& plan, const Cluster& cluster, CancelToken cancel = {});

}  // namespace meshwright
