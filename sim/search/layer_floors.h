#pragma once

#include <array>
#include <map>

#include "model/training/stages.h"
#include "sim/search/floors.h"

namespace meshwright::search {

/// The least that one microbatch costs in some layers. Floors of layers add up to that of their stage.
struct LayerFloor {
  /// By Pass: the device's time, and the framework's on the host.
  std::array<double, training::kPasses> device_s{};
  std::array<double, training::kPasses> host_s{};
  double ops = 0;
  /// Bytes that are held from the forward pass to the input gradient, and from there to the weight gradient.
  double held = 0;
  double deferred = 0;
  /// Parameters by Store, a tied head's left out.
  std::array<double, training::kStores> elements{};

  LayerFloor& operator+=(const LayerFloor& other);
};

/// Prices each distinct layer of one setting once.
class LayerFloors {
 public:
  LayerFloors(const training::Setting& setting, const Floors& floors) : setting_(setting), floors_(floors) {}

  const LayerFloor& of(const Layer& layer, const training::Variant& variant, const training::LayerCode& code);
  /// Of a stage's pass, with the framework's overheads.
  double pass_seconds(const LayerFloor& stage, Phase phase) const;

 private:
  const training::Setting& setting_;
  const Floors& floors_;
  std::map<const training::LayerCode*, LayerFloor> known_;
};

/// No layout is faster or smaller than its bound.
struct Bound {
  double time_s = 0;
  /// As TrainingFootprint::peak_bytes counts.
  double peak_bytes = 0;
};

/// From sums of floors, less what rounding could account for.
Bound safe_bound(double seconds, double live_bytes, const Framework& framework);

}  // namespace meshwright::search
