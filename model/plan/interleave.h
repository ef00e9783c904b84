#pragma once

#include <array>

#include "model/plan/plan.h"

namespace meshwright {

struct Strand {
  RoutineId routine = kNone;
  /// For its ops. The microbatch is that of the call, plus the label's offset.
  Label label;
};

/// Adds a routine that does the work of two independent ones. They take turns, and each gives way when it has put work
/// on `side`, so that this runs beside the other's. Its parameters are the first's and then the second's.
RoutineId interleave(Program& program, const std::array<Strand, 2>& strands, StreamId side);

}  // namespace meshwright
