#pragma once

#include <array>

#include "model/plan/plan.h"

namespace meshwright {

struct Strand {
  RoutineId routine = kNone;
  /// For its ops. The microbatch is that of the call, plus the label's offset.
  Label label;
};

/// Goes through two lists of ops by turns. Each gives way when it has put work on `side`, so that this runs beside the
/// other's. A list has next(), which is null at its end, and take().
template <typename Ops>
void take_turns(Ops first, Ops second, StreamId side) {
  const auto turn = [side](Ops& ops) {
    while (ops.next() != nullptr && ops.next()->stream != side) ops.take();
    while (ops.next() != nullptr && ops.next()->stream == side) ops.take();
  };
  while (first.next() != nullptr || second.next() != nullptr) {
    turn(first);
    turn(second);
  }
}

/// Adds a routine in which two independent ones take turns. Its parameters are the first's and then the second's.
RoutineId interleave(Program& program, const std::array<Strand, 2>& strands, StreamId side);

}  // namespace meshwright
