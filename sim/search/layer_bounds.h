#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "model/training/stages.h"
#include "sim/search/lower_bounds.h"

namespace meshwright::search {

/// Four ZeRO stages, and three kinds of offload.
inline constexpr std::size_t kShardings = 12;

/// The least that one microbatch costs in some layers. Those of layers add up to that of their stage.
struct LayerBound {
  /// By Pass: the device's time, and the framework's on the host.
  std::array<double, training::kPasses> device_s{};
  std::array<double, training::kPasses> host_s{};
  /// Of all passes, on two of the streams.
  double compute_s = 0, dispatch_s = 0;
  double ops = 0;
  /// Bytes that are held from the forward pass to the input gradient.
  double held = 0;
  /// By way of sharding: the bytes of state that it keeps from step to step.
  std::array<double, kShardings> state{};

  LayerBound& operator+=(const LayerBound& other);
  /// Of the forward pass, and of the whole backward pass.
  double forward_s() const { return std::max(device_s[0], host_s[0]); }
  double backward_s() const { return std::max(device_s[1] + device_s[2], host_s[1] + host_s[2]); }
  /// What both passes add to the rank's time. Where they run in pairs, that is three times which pass side by side.
  std::array<double, 3> microbatch_s(bool paired) const {
    if (paired) return {compute_s, dispatch_s, host_s[0] + host_s[1] + host_s[2]};
    return {forward_s() + backward_s()};
  }
};

/// Prices each distinct layer once.
class LayerBounds {
 public:
  /// The contexts differ only in how they shard the state, and have the same layer code.
  LayerBounds(const std::vector<training::StepContext>& contexts, const LowerBounds& lower_bounds)
      : contexts_(contexts), lower_bounds_(lower_bounds) {}

  const LayerBound& of(std::int32_t index, const training::Variant& variant, const training::LayerCode& code);

 private:
  const std::vector<training::StepContext>& contexts_;
  const LowerBounds& lower_bounds_;
  std::map<const training::LayerCode*, LayerBound> known_;
};

/// No layout is faster or smaller than its bound.
struct Bound {
  double time_s = 0;
  /// As TrainingFootprint::peak_bytes counts.
  double peak_bytes = 0;
};

/// From sums of lower bounds, less what rounding could account for.
Bound safe_bound(double seconds, double live_bytes, const Framework& framework);

}  // namespace meshwright::search
