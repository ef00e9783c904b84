#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/base/field.h"
#include "model/cluster/cluster.h"

namespace meshwright {

/// A cluster's keys with every preset and file that they name laid in. Values keep their places, for messages.
Value expand_cluster(const Field& field, std::string_view fallback);

/// What that assumed of hardware which the keys describe only in part, as sentences for the user.
std::vector<std::string> cluster_assumptions(const Field& field, std::string_view fallback);

/// How many of a node's devices a job's ranks use, given its `ranks_per_node`, which may be absent.
int ranks_per_node(const Field& field, const Cluster& cluster);

/// The preset whose GPU has this name, as CUDA gives it.
std::optional<std::string> preset_with_device(std::string_view name);

/// The `local` preset with this machine's cores and memory, and without its calibration.
Value uncalibrated_local();

/// The `nic` of hosts whose network has not been measured.
Value rough_nic();

/// Where calibration leaves this machine's figures, which the `local` preset takes up.
std::string local_cluster_path();

}  // namespace meshwright
