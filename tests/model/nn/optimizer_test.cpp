#include <gtest/gtest.h>

#include "model/base/document.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

constexpr double kHidden = 128, kWidth = 256, kVocabulary = 512, kBlocks = 2;
constexpr double kInBlocks = kBlocks * (4 * kHidden * kHidden + 3 * kHidden * kWidth + 2 * kHidden);
constexpr double kOthers = 2 * kVocabulary * kHidden + kHidden;

Plan plan_with(const std::string& keys) {
  return plan_on_cluster(parse_document("{model: {model_type: llama, hidden_size: 128, intermediate_size: 256, "
                                        "num_hidden_layers: 2, num_attention_heads: 2, vocab_size: 512}, "
                                        "framework: meshwright, batch: {seq: 8}, " +
                                            keys + "}",
                                        {"job"}))
      .plan;
}

double state_bytes(const Plan& plan) {
  double bytes = 0;
  for (const Buffer& buffer : plan.programs.front().buffers) {
    if (buffer.kind == BufferKind::kOptimizer && buffer.name != "control") bytes += static_cast<double>(buffer.bytes);
  }
  return bytes;
}

TEST(Optimizers, KeepAMasterAndTheirMoments) {
  EXPECT_EQ(state_bytes(plan_with("optimizer: {}")), 12 * (kInBlocks + kOthers));
  EXPECT_EQ(state_bytes(plan_with("optimizer: {moments: bf16}")), 8 * (kInBlocks + kOthers));
  EXPECT_EQ(state_bytes(plan_with("optimizer: {kind: muon}")), 8 * kInBlocks + 12 * kOthers);
}

TEST(Optimizers, MuonsRanksShareFiveNewtonSchulzStepsOfEachMatrix) {
  const Plan plan = plan_with("optimizer: {kind: muon}, parallel: {dp: 2, zero: 1}");
  double flops = 0;
  for (const Op& op : plan.programs.front().ops()) {
    if (kind_of(op) == "orthogonalise") flops += std::get<Kernel>(op.action).work.flops;
  }
  const auto step = [](double low, double wide) { return 4 * low * low * wide + 2 * low * low * low; };
  EXPECT_EQ(flops, kBlocks * 5 * (4 * step(kHidden, kHidden) + 3 * step(kHidden, kWidth)) / 2);
}

}  // namespace
}  // namespace meshwright
