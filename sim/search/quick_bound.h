#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "sim/search/layer_bounds.h"

/// The bound that every layout gets: closed forms over its stages' bounds.
namespace meshwright::search {

/// What a schedule fixes, whatever the layers cost.
struct ScheduleOutline {
  std::string name;
  std::vector<std::int32_t> rank_of_stage;
  bool split_backward = false;
  /// By stage: microbatches between forward and input gradient, at one moment when their rank holds most.
  std::vector<std::int32_t> in_flight;
};

/// Many meshes share a pipeline's length and microbatches, so each outline is made once. Any thread may ask.
class Outlines {
 public:
  /// `options` is a job's `pipeline`. Throws InputError if the schedule cannot take these counts.
  ScheduleOutline of(const Value& options, std::int32_t ranks, std::int32_t microbatches);

 private:
  std::mutex mutex_;
  std::map<std::tuple<std::string, std::int32_t, std::int32_t>, ScheduleOutline> known_;
};

/// For each of the stages' first `shardings` ways to shard the state.
std::vector<Bound> quick_bounds(const training::StepContext& step_context, const LowerBounds& lower_bounds,
                                const ScheduleOutline& outline, const std::vector<LayerBound>& stages,
                                std::size_t shardings);

}  // namespace meshwright::search
