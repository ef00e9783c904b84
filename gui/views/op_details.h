#pragma once

#include "gui/models/analysis.h"
#include "gui/paint/scene.h"

namespace meshwright::gui {

/// A few lines for a tooltip.
std::string op_summary(const TracedPlan& traced, OpRef ref);
/// What an op is, when it ran, and a link to what it waited for.
void draw_op_details(Scene& scene, QRectF area, const TracedPlan& traced, OpRef ref,
                     const std::function<void(OpRef)>& go_to);
/// The nearest op that does work among those that it waited for.
std::optional<OpRef> working_cause(const TracedPlan& traced, OpRef ref);

}  // namespace meshwright::gui
