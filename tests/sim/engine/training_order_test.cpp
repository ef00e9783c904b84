#include <gtest/gtest.h>

#include "model/base/document.h"
#include "model/plan/flatten.h"
#include "sim/engine/simulate.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

// With all of ZeRO-1's gathers issued first, the first tensor-parallel op would start only once the last of them had.
TEST(LaunchOrder, LetsWeightGathersOverlapTheFirstForwardPass) {
  const Planned planned = plan_on_cluster(parse_document(
      "{model: llama-3-8b, parallel: {dp: 4, tp: 4, zero: 1}, batch: {global: 4, seq: 4096}}", {.name = "job"}));
  const RankTrace trace = simulate(planned.plan, planned.cluster).trace.classes.front();
  const std::vector<ExecutedOp> ops = executed_ops(planned.plan.program_of(0));
  std::vector<Nanoseconds> gathers, tensor_ops;
  for (std::size_t i = 0; i < ops.size(); ++i) {
    const auto* collective = std::get_if<Collective>(&ops[i].op->action);
    if (collective == nullptr) continue;
    if (planned.plan.groups[collective->group].name == "tp") {
      tensor_ops.push_back(trace.start[i]);
    } else if (collective->kind == CollectiveKind::kAllGather) {
      gathers.push_back(trace.start[i]);
    }
  }
  ASSERT_GT(gathers.size(), 8);
  EXPECT_LT(tensor_ops.at(0), gathers[4]);
}

}  // namespace
}  // namespace meshwright
