#pragma once

#include "sim/search/layer_floors.h"

namespace meshwright::search {

/// The bound for a layout that its quick bound does not rule out: the longest path through its real schedule, with the
/// planner's own buckets, each op at its floor. Throws InputError if the layout cannot be planned.
Bound close_bound(const training::Setting& setting, const Floors& floors, const CostModel& cost, CancelToken cancel);

}  // namespace meshwright::search
