#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/search/layer_bounds.h"

/// The bound that every layout gets: closed forms over its stages' floors.
namespace meshwright::search {

/// What a schedule fixes, whatever the layers cost.
struct ScheduleOutline {
  std::string name;
  std::vector<std::int32_t> rank_of_stage;
  bool split_backward = false;
  /// By stage: microbatches between forward and input gradient, at one moment when their rank holds most.
  std::vector<std::int32_t> in_flight;
};

/// `options` is a job's `pipeline`. Throws InputError if the schedule cannot take these counts.
ScheduleOutline outline_schedule(const Field& options, std::int32_t ranks, std::int32_t microbatches);

/// For each of the stages' first `shardings` ways to shard the state.
std::vector<Bound> quick_bounds(const training::StepContext& step_context, const LowerBounds& lower_bounds,
                                const ScheduleOutline& outline, const std::vector<LayerBound>& stages,
                                std::size_t shardings);

}  // namespace meshwright::search
