#pragma once

#include <span>

#include "model/training/rehearsal.h"
#include "sim/search/lower_bounds.h"

namespace meshwright::search {

/// The least time of each op of a rehearsal, and of each op of the layers that it calls.
struct OpSeconds {
  std::span<const double> step;
  /// By routine.
  std::span<const OpsBound* const> layers;
};

/// The least time of two passes that run as one, taking turns as the planner has them do.
double pair_seconds(const training::Rehearsal& rehearsal, const OpSeconds& seconds,
                    const training::Rehearsal::Span& forward, const training::Rehearsal::Span& backward);

}  // namespace meshwright::search
