#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/training/state/buckets.h"

namespace meshwright::training {

/// Memory that a rank has once for each microbatch, and that outlives a pass.
struct Slot {
  std::string name;
  std::int64_t bytes = 0;
  BufferKind kind = BufferKind::kActivation;
  Space space = Space::kDevice;
};
/// The microbatch's rows of the rank's tokens.
inline constexpr std::int32_t kTokenSlot = 0;

/// Without a slot, it lives within a pass.
struct Place {
  std::int32_t slot = kNone;
  std::int64_t offset = 0;

  explicit operator bool() const { return slot != kNone; }
};

/// Where one rank's layers leave things for each other, for their own later passes, and for other stages.
struct Activations {
  std::vector<Slot> slots;
  /// These three are by layer.
  std::vector<std::array<Place, kArenas>> arenas;
  std::vector<Place> outputs;
  std::vector<Place> output_gradients;
  /// These two are by link, at whichever ends of it this rank has.
  std::vector<Place> link_values;
  std::vector<Place> link_gradients;
};

Activations place_activations(const StepContext& step_context, const Stages& stages, const ModelState& state,
                              std::int32_t rank);

/// A stage's layers share this many buffers of each arena, so that a plan does not have one for each layer and
/// microbatch. Memory then falls in that many steps during a backward pass.
inline constexpr std::int32_t kPieces = 8;
std::int32_t piece_of(const StepContext& step_context, const Stages& stages, std::int32_t layer);

}  // namespace meshwright::training
