#pragma once

#include "sim/engine/explanation.h"
#include "sim/engine/tracing.h"

namespace meshwright::engine {

/// A traced simulation that has run to its end.
struct Finished {
  const Plan& plan;
  const Fabric& fabric;
  const Outlines& outlines;
  const Wiring& wiring;
  const Folding& folding;
  const System& system;
  const Tasks& tasks;
  Record& record;
  const std::vector<Place>& places;
  const SteadyState& steady;
  Ticks step = 0;  // the whole one
};

Explanation explain(const Finished& run);

}  // namespace meshwright::engine
