#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "model/plan/plan.h"

namespace meshwright {

inline constexpr int kPlanFormatVersion = 2;

std::string plan_to_json(const Plan& plan);
/// The same text, a piece at a time.
void write_plan_json(const Plan& plan, const std::function<void(std::string_view)>& take);
/// Checks every index in the plan, so that the verifier can read it safely. Throws InputError. The description
/// stays as it was saved: read_saved_plan gives it its type.
Plan plan_from_json(std::string_view text, const Source& source);
bool looks_like_saved_plan(std::string_view text);

/// Covers what gets executed: two spellings of one job have the same hash, on whatever cluster.
std::string plan_hash(const Plan& plan);

}  // namespace meshwright
