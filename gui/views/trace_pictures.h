#pragma once

#include "gui/models/step_lanes.h"
#include "gui/paint/scene.h"

namespace meshwright::gui {

/// What draw_steps needs at the left of its plot.
inline constexpr double kStepGutter = 124;

std::vector<LegendEntry> step_legend(const std::vector<StepLanes>& steps);
/// One above another, on one time axis, which the caller draws.
void draw_steps(Scene& scene, QRectF area, const std::vector<StepLanes>& steps, const TimeWindow& window);
/// A waterfall from the first time to the second. With an empty `first`, it starts from nothing.
void draw_walk(Scene& scene, QRectF area, const Walk& walk, const std::string& first, const std::string& second);

}  // namespace meshwright::gui
