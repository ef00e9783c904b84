#pragma once

#include <vector>

#include "model/reshard/core/hops.h"
#include "model/reshard/core/needs.h"

namespace meshwright::reshard {

struct Routes {
  std::vector<Hop> first;    // from the holders
  std::vector<Hop> relayed;  // within a domain, from the wanter through which the data entered it
};

/// Gives each wanter what it lacks exactly once, from the nearest and least loaded holder.
Routes route_deliveries(const std::vector<Delivery>& deliveries, Emitter& emitter);

}  // namespace meshwright::reshard
