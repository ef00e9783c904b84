#pragma once

#include "model/base/record.h"
#include "sim/engine/simulate.h"

namespace meshwright {

/// As much of Simulation::explanation as is stored with a run. docs/simulator.md describes the keys.
struct ExplanationSummary {
  std::string bottleneck;
  Value critical_path;
  Value communications;
  Value links;

  static void fields(auto& self, auto&& f) {
    f("bottleneck", self.bottleneck);
    f("critical_path", self.critical_path);
    f("communications", self.communications);
    f("links", self.links);
  }
};

ExplanationSummary summarize_explanation(const Simulation& simulation);

}  // namespace meshwright
