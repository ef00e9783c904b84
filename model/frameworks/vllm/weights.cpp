#include <algorithm>

#include "model/frameworks/common/engine_layout.h"

// vLLM 0.35's models, as one worker's named_parameters has them once they are loaded and before they are processed.
namespace meshwright::reshard {

// Ranks run through tp, then pp, dp and the engines.
std::unique_ptr<WeightLayout> vllm_layout(Arranger& arranger, const PlanContext* /*context*/) {
  const auto [given_dp, tp, pp, cp, ep, etp, shard] = arranger.read_degrees({"dp", "tp", "pp", "ep"}, {"engines"});
  const Field& side = arranger.side;
  const std::int64_t replica = std::int64_t{tp} * pp;
  const int engines = static_cast<int>(side["engines"].integer_or(1, 1, limits::kRanks));
  const int dp = arranger.read_copies(side["parallel"]["dp"], replica * engines);
  arranger.read_side_ranks(replica * dp * engines);
  arranger.require_experts(ep);
  if (ep > 1 && ep != dp * tp)
    side["parallel"]["ep"].fail("vLLM spreads experts over dp times tp ranks: give {} or 1", dp * tp);
  if (dp > 1 && arranger.weights.network.experts() > 0 && !side["engines"]) {
    arranger.note(
        fmt::format("vLLM's dp spreads the experts over {} ranks. For independent copies, give {} in its place.",
                    dp * tp, side["engines"].key()));
  }

  Engine engine{.name = "vLLM", .experts_module = "routed_experts.", .fused_latent = "fused_qkv_a_proj"};
  for (int position = 0; position < arranger.positions(); ++position) {
    const Fraction own{position % tp, tp}, spread{position / replica % dp * tp + own.index, std::int64_t{dp} * tp};
    // With dp, tp and ep at once, an MoE layer's ranks share the tokens out, and each needs whole shared experts.
    engine.ranks.push_back({position / tp % pp, own, own, ep > 1 && dp > 1 ? Fraction{} : own,
                            ep > 1 ? spread : Fraction{}, ep > 1 ? Fraction{} : spread});
  }
  // Layers that do not divide evenly go to the stages before the last, from the end.
  const std::int64_t blocks = arranger.weights.network.blocks(), first_long = pp - 1 - blocks % pp;
  for (int stage = 0; stage < pp; ++stage)
    engine.first_blocks.push_back(stage * (blocks / pp) + std::max<std::int64_t>(0, stage - first_long));
  engine.first_blocks.push_back(blocks);
  return engine_layout(arranger, std::move(engine));
}

}  // namespace meshwright::reshard
