#pragma once

#include "sim/search/layer_bounds.h"

namespace meshwright::search {

/// The bound for a layout that its quick bound does not rule out: the longest path through its real schedule, over a
/// rehearsal of each rank's step with every op at its least time. If the memory is past `room_bytes`, the time is left
/// at 0. Throws InputError if the layout cannot be planned.
Bound close_bound(const training::StepContext& step_context, const LowerBounds& lower_bounds, const CostModel& cost,
                  double room_bytes, CancelToken cancel);

}  // namespace meshwright::search
