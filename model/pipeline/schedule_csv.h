#pragma once

#include <string>
#include <string_view>

#include "model/pipeline/schedule.h"

/// PyTorch's schedule CSV: a line a rank, and a cell an action.
namespace meshwright {

/// Takes the compute-only form and the lowered one, whose transfers and sharding steps it skips. Throws InputError,
/// naming `file`, unless every action is there once and the schedule cannot deadlock.
Schedule parse_schedule_csv(std::string_view text, const std::string& file);
/// The compute-only form.
std::string format_schedule_csv(const Schedule& schedule);

}  // namespace meshwright
