#pragma once

#include <string>
#include <vector>

#include "model/base/value.h"
#include "model/cluster/cluster.h"
#include "model/mesh/region.h"

namespace meshwright {

/// Warnings about keys that are valid but unlikely to mean what they say: those without a value, and hardware figures
/// without a unit. They cover the cluster's file too.
std::vector<std::string> doubts_about(const Value& job);
/// Warnings about faults of the cluster that a job of so many ranks never meets.
std::vector<std::string> doubts_about(const Value& job, const Cluster& cluster, Rank ranks);

}  // namespace meshwright
