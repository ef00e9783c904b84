#pragma once

#include <cstdint>
#include <vector>

#include "model/plan/verify/flat_plan.h"

namespace meshwright::verification {

/// For each group and list, a number that equal lists share.
using Communicators = std::vector<std::vector<std::int32_t>>;
Communicators number_communicators(const Plan& plan);

/// A class for each rank, numbered from 0. Ranks of one class run one program with peers of the same classes, so
/// they pass each transfer and collective together.
std::vector<std::int32_t> lockstep_classes(const FlatPlan& flat, const Communicators& communicators);

}  // namespace meshwright::verification
