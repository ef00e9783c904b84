#pragma once

#include <map>
#include <vector>

#include "model/training/state/behaviour.h"

/// Which weights ZeRO 3 gathers when, in a step without a pipeline. Each layer has two turns in a microbatch: the
/// forward ones come first, and then the backward ones.
namespace meshwright::training {

struct WeightTurn {
  struct Need {
    std::int64_t gathered = 0;  // elements; recomputation may gather some twice
    /// The turn that left part of the bucket whole for this one, or kNone.
    std::int32_t kept_from = kNone;
  };

  /// The turn in which half of its gathers have been issued.
  std::int32_t issued_in = 0;
  std::map<std::int32_t, Need> needs;  // by bucket
};

std::int32_t turn_of(const RankState& rank, std::int32_t layer, Pass pass);

/// Plays DeepSpeed's parameter coordinator over a microbatch, tensor by tensor.
std::vector<WeightTurn> coordinate_weights(const RankState& rank);

}  // namespace meshwright::training
