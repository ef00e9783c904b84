#pragma once

#include <vector>

#include "model/reshard/core/hops.h"
#include "model/reshard/core/joint.h"
#include "model/reshard/core/reducers.h"

/// Each of these takes out of a list what a collective can do, and leaves the rest for sends and receives.
namespace meshwright::reshard {

/// Sums whose wanters hold one term each.
std::vector<Joint> take_all_reduces(std::vector<Sum>& sums, Emitter& emitter);
/// Shares that the holders of a cell reduce among themselves: a reduce-scatter, or a reduce if one has them all.
std::vector<Joint> take_reduce_scatters(std::vector<Share>& shares, Emitter& emitter);
/// Deliveries to replicas: an all-gather, or a broadcast if one replica has everything. What no replica has is left in
/// the list as deliveries that scatter it among them, and those must be made first.
std::vector<Joint> take_gathers(std::vector<Delivery>& deliveries, Emitter& emitter);
/// Hops among ranks that each send to all of them, and to no others.
std::vector<Joint> take_all_to_alls(std::vector<Hop>& hops, Emitter& emitter);

}  // namespace meshwright::reshard
