#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/frameworks/common/arranger.h"

/// What vLLM and SGLang have in common: Hugging Face's names, with the projections that share an input fused.
namespace meshwright::reshard {

/// One worker's part in each kind of parallelism.
struct EngineRank {
  int stage = 0;
  Fraction tp;
  /// Where these differ from `tp`. The embedding goes with attention.
  Fraction attention, shared_experts;
  /// Which experts it has, and which part of each.
  Fraction experts, within_experts;
};

struct Engine {
  std::string name;
  std::vector<EngineRank> ranks;  // by position
  /// The first block of each stage, and one more.
  std::vector<std::int64_t> first_blocks;
  /// What follows "experts." in the names of the stacked experts.
  std::string experts_module;
  /// The module that holds both of MLA's down-projections.
  std::string fused_latent;
};

std::unique_ptr<WeightLayout> engine_layout(Arranger& arranger, Engine engine);

}  // namespace meshwright::reshard
