#pragma once

#include <array>
#include <cstdint>

#include "model/cluster/cluster.h"
#include "model/plan/op.h"
#include "sim/network/group_links.h"

/// NCCL chooses a protocol by estimates of its own, which are not what the hardware then does.
namespace meshwright {

enum class Protocol : std::uint8_t { kLl, kLl128, kSimple };

inline constexpr double kLl128Payload = 120.0 / 128;

/// Each protocol is used for sizes below its entry, where no earlier one is. One that is never used has the entry of
/// the one before it, and Simple's is infinite.
using ProtocolLimits = std::array<double, 3>;

ProtocolLimits ring_protocols(const Cluster& cluster, CollectiveKind kind, const GroupShape& group);
ProtocolLimits tree_protocols(const Cluster& cluster, const GroupShape& group);

}  // namespace meshwright
