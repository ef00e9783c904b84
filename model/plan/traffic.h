#pragma once

#include <cstdint>
#include <vector>

#include "model/plan/plan.h"

namespace meshwright {

/// What a ring would deliver to the member at `position` of `members`.
std::int64_t received_bytes(const Collective& collective, std::int64_t members, std::int64_t position);
/// What one step delivers to each rank from other ranks, padding included, in transfers of known size.
std::vector<std::int64_t> received_bytes(const Plan& plan);
std::int64_t most_received_bytes(const Plan& plan);
/// The most that a rank is expected to receive beside that, in all-to-alls whose sizes real kernels decide.
std::int64_t most_routed_bytes(const Plan& plan);

}  // namespace meshwright
