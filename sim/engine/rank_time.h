#pragma once

#include <span>
#include <string_view>

#include "sim/engine/simulate.h"
#include "sim/engine/tasks.h"

namespace meshwright::engine {

/// What a communication counts under: its group's name, "host" or "disk".
std::string_view part_of(const Plan& plan, const Op& op);

/// Splits the step by what an actor was doing. Where it computes nothing, the time goes to the communication in
/// progress that ends first, since that is the one it waits for. Waiting for a late peer is idle time.
RankTime account_for(const Plan& plan, std::span<const Task> tasks, Ticks step);

}  // namespace meshwright::engine
