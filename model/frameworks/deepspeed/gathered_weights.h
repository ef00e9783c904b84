#pragma once

#include "model/frameworks/deepspeed/coordinator.h"

namespace meshwright::training {

/// Emits ZeRO 3's gathers as its coordinator decides them, and gives layers their weights.
class GatheredWeights {
 public:
  /// DeepSpeed's own pipelines have no stage 3.
  static bool applies(const RankState& rank);
  explicit GatheredWeights(RankState& rank);

  /// Fetches for the visits from `first` on that are due before `now` runs. Returns the first that is not.
  std::size_t fetch_due(const StagePass& pass, std::vector<Visit>& visits, std::size_t now, std::size_t first,
                        OpList& list) const;

 private:
  void fetch(const StagePass& pass, Visit& visit, OpList& list) const;

  const RankState& rank_;
  std::vector<WeightTurn> turns_;
  /// By turn and bucket: where weights stay from one turn to another.
  std::map<std::pair<std::int32_t, std::int32_t>, std::int32_t> slots_;
};

}  // namespace meshwright::training
