#pragma once

#include <optional>

#include "model/mesh/layout.h"
#include "model/plan/op.h"

namespace meshwright {

/// The collective that takes one mesh axis from one placement to another, or nothing if each rank can do it alone.
std::optional<CollectiveKind> axis_collective(const Placement& from, const Placement& to);

}  // namespace meshwright
