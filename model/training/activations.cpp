#include "model/training/activations.h"

#include <map>

namespace meshwright::training {
namespace {

constexpr std::int64_t kAlignment = 256;
constexpr std::array<std::string_view, kArenas> kArenaNames = {"saved", "kept", "pending", "offloaded"};

class Placer {
 public:
  Placer(const StepContext& step_context, const Stages& stages, const ModelState& state)
      : step_context_(step_context), stages_(stages), state_(state) {
    const Batch& batch = step_context.job.batch;
    placed_.slots = {{"tokens", batch.micro * (batch.seq + 1) * size_of(DType::kInt64)}};
    placed_.arenas.resize(state.code.size());
    placed_.outputs.resize(state.code.size());
    placed_.output_gradients.resize(state.code.size());
    placed_.link_values.resize(stages.links.size());
    placed_.link_gradients.resize(stages.links.size());
  }

  Activations place(std::int32_t rank) {
    for (std::size_t link = 0; link < stages_.links.size(); ++link) place_link(link, rank);
    for (std::int32_t layer = 0; layer < std::ssize(state_.code); ++layer) {
      if (state_.code[layer] != nullptr) place_layer(layer);
    }
    return std::move(placed_);
  }

 private:
  Place own_slot(std::string name, std::int64_t bytes) {
    placed_.slots.push_back({std::move(name), bytes});
    return {static_cast<std::int32_t>(placed_.slots.size()) - 1};
  }

  Place take(std::int32_t layer, Port::Kind arena, std::int64_t bytes) {
    const auto [entry, fresh] =
        pieces_.try_emplace({stages_.stage_of[layer], piece_of(step_context_, stages_, layer), arena});
    if (fresh) entry->second = own_slot(std::string(kArenaNames[static_cast<int>(arena)]), 0).slot;
    if (arena == Port::Kind::kOffloaded) placed_.slots[entry->second].space = Space::kHost;
    std::int64_t& used = placed_.slots[entry->second].bytes;
    used += round_up(bytes, kAlignment);
    return {entry->second, used - round_up(bytes, kAlignment)};
  }

  /// The first gradient to come back for an output is also where the others are added up.
  void place_link(std::size_t link, std::int32_t rank) {
    const std::int32_t layer = stages_.links[link].layer;
    const Variant::Input& output = stages_.outputs[layer];
    const bool made_here = stages_.rank_of_layer(layer) == rank;
    if (!made_here && stages_.schedule.rank_of_stage[stages_.links[link].stage] != rank) return;
    if (made_here && !placed_.outputs[layer]) placed_.outputs[layer] = own_slot("output", output.bytes);
    placed_.link_values[link] = made_here ? placed_.outputs[layer] : own_slot("input", output.bytes);
    if (!output.gradient) return;
    placed_.link_gradients[link] = own_slot(made_here ? "d_output" : "d_input", output.bytes);
    if (made_here && !placed_.output_gradients[layer]) placed_.output_gradients[layer] = placed_.link_gradients[link];
  }

  void place_layer(std::int32_t layer) {
    const LayerCode& code = *state_.code[layer];
    for (int arena = 0; arena < kArenas; ++arena) {
      if (code.arena_bytes[arena] > 0)
        placed_.arenas[layer][arena] = take(layer, static_cast<Port::Kind>(arena), code.arena_bytes[arena]);
    }
    for (std::int32_t index = 0; index < std::ssize(stages_.inputs[layer]); ++index) {
      const std::int32_t source = stages_.inputs[layer][index];
      const Pass last = code.last_use({Port::Kind::kInput, index}).value_or(Pass::kForward);
      if (source == stages_.local_table || stages_.stage_of[source] != stages_.stage_of[layer]) continue;
      if (placed_.outputs[source] || last == Pass::kForward) continue;
      const std::int64_t bytes = stages_.outputs[source].bytes;
      placed_.outputs[source] = index > 0
                                    ? own_slot("output", bytes)
                                    : take(layer, last == Pass::kInput ? Port::Kind::kSaved : Port::Kind::kKept, bytes);
    }
    if (!placed_.output_gradients[layer] && code.last_use({Port::Kind::kOutputGradient}) == Pass::kWeight)
      placed_.output_gradients[layer] = take(layer, Port::Kind::kPending, stages_.outputs[layer].bytes);
  }

  const StepContext& step_context_;
  const Stages& stages_;
  const ModelState& state_;
  Activations placed_;
  std::map<std::tuple<std::int32_t, std::int32_t, Port::Kind>, std::int32_t> pieces_;
};

}  // namespace

std::int32_t piece_of(const StepContext& step_context, const Stages& stages, std::int32_t layer) {
  // Logits are large, and the first thing to go.
  if (step_context.network().layers[layer].kind == Layer::Kind::kHead) return kPieces;
  const std::int32_t stage = stages.stage_of[layer], first = stages.starts[stage];
  return (layer - first) * kPieces / (stages.starts[stage + 1] - first);
}

Activations place_activations(const StepContext& step_context, const Stages& stages, const ModelState& state,
                              std::int32_t rank) {
  return Placer(step_context, stages, state).place(rank);
}

}  // namespace meshwright::training
