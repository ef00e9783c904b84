#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/search/layer_floors.h"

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

/// The part of the bound that sharding and offload do not change.
class PipelineFloor {
 public:
  PipelineFloor(const training::Setting& setting, const Floors& floors, const LayerFloors& layers,
                const ScheduleOutline& outline, const std::vector<LayerFloor>& stages);

  Bound with(std::int32_t zero, Offload offload) const;

 private:
  struct Load {
    double held = 0;
    std::array<double, training::kStores> elements{};
  };

  const training::Setting& setting_;
  double seconds_ = 0;
  std::vector<Load> ranks_;
};

}  // namespace meshwright::search
