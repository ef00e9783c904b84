#pragma once

#include <string>

#include "model/pipeline/timetable.h"

namespace meshwright {

/// A line for each rank with time to the right, then a legend. No line is longer than `columns`, if that is 80 or more.
std::string draw_schedule(const Schedule& schedule, const Timetable& timed, int columns = 120);

}  // namespace meshwright
