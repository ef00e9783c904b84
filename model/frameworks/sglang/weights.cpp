#include <algorithm>

#include "model/frameworks/common/engine_layout.h"

// SGLang 1.0's models, as one worker's named_parameters has them once they are loaded and before they are processed,
// with shared experts kept apart from the others.
namespace meshwright::reshard {

// Ranks run through tp, then pp and the engines. Both dp, which is that of attention, and ep lie within tp.
std::unique_ptr<WeightLayout> sglang_layout(Arranger& arranger, const PlanContext* /*context*/) {
  const auto [dp, tp, pp, cp, ep, etp, shard] = arranger.read_degrees({"dp", "tp", "pp", "ep"}, {"engines"});
  const Network& network = arranger.weights.network;
  const std::int64_t replica = std::int64_t{tp} * pp;
  arranger.read_side_ranks(replica * arranger.read_copies(arranger.side["engines"], replica));
  if (tp % dp != 0) {
    arranger.side["parallel"]["dp"].fail("this is SGLang's DP attention, and must divide tp; for copies, give {}",
                                         arranger.side["engines"].key());
  }
  arranger.require_experts(ep);
  arranger.require_divisible("ep", ep, tp, "tensor-parallel ranks");
  arranger.require_divisible("ep", ep, network.experts(), "experts");

  Engine engine{.name = "SGLang", .fused_latent = "fused_qkv_a_proj_with_mqa"};
  for (int position = 0; position < arranger.positions(); ++position) {
    const int own = position % tp, within = tp / ep;
    // DeepEP, which serves DP attention with whole experts, keeps the shared experts whole too.
    engine.ranks.push_back({position / tp % pp,
                            {own, tp},
                            {own % (tp / dp), tp / dp},
                            dp > 1 && ep == tp ? Fraction{} : Fraction{own, tp},
                            {own / within, ep},
                            {own % within, within}});
  }
  // Layers that do not divide evenly go to the last stages.
  const std::int64_t blocks = network.blocks(), first_long = pp - blocks % pp;
  for (int stage = 0; stage <= pp; ++stage)
    engine.first_blocks.push_back(stage * (blocks / pp) + std::max<std::int64_t>(0, stage - first_long));
  return engine_layout(arranger, std::move(engine));
}

}  // namespace meshwright::reshard
