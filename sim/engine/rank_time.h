#pragma once

#include <span>
#include <string_view>

#include "sim/engine/simulate.h"
#include "sim/engine/steady_state.h"

namespace meshwright::engine {

inline constexpr std::string_view kFramework = "framework";

/// What a communication counts under: its group's name, "host" or "disk". A framework's own time counts as kFramework.
std::string_view part_of(const Plan& plan, const Op& op);
/// Time that a training framework takes, in which the device does no work for it.
bool is_framework_time(const Op& op);

/// Splits the step by what a rank class was doing. Where it computes nothing, the time goes to the communication in
/// progress that ends first, since that is the one it waits for. Waiting for a late peer is idle time.
RankTime account_for(const Plan& plan, const System& system, const RankClass& rank_class, std::span<const Task> tasks,
                     const SteadyState& steady, Ticks step);

}  // namespace meshwright::engine
