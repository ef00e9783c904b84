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

/// The fastest remedy, where each further change must save a tenth of the time. It keeps the global batch, and the GPUs
/// too if that can be done.
std::optional<Remedy> cheapest_remedy(const Plan& plan, const Cluster& cluster, CancelToken cancel = {});
/// Adds it as `remedy` to the summary of a training job that does not fit.
void add_remedy(const Plan& plan, const Cluster& cluster, Value& summary);

}  // namespace meshwright
