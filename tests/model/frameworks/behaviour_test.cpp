#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/job/job.h"
#include "model/plan/arithmetic.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "model/training/footprint.h"
#include "sim/predict/planning.h"
#include "tests/model/training/random_job.h"

namespace meshwright {
namespace {

// Llama-3-8B's parameters, and the share of a buffer that each of eight ranks receives.
constexpr double kBlock = 218'112'000, kTable = 128'256.0 * 4096, kAll = 32 * kBlock + 2 * kTable, kShare = 7.0 / 8;

Planned planned(std::initializer_list<std::string_view> keys) {
  Value job = testing::yaml("{model: llama-3-8b, gpus: 8, batch: {global: 8, seq: 8192}}");
  for (const std::string_view key : keys) apply_override(job, key);
  return plan_on_cluster(job);
}

void expect_bytes(std::initializer_list<std::string_view> keys, double bytes) {
  EXPECT_NEAR(static_cast<double>(most_received_bytes(planned(keys).plan)), bytes, 1e-4 * bytes) << keys.end()[-1];
}

double live_bytes(const Planned& job) { return static_cast<double>(peak_memory(job.plan.programs[0]).total()); }

TEST(Behaviours, TorchtitanGathersInSixteenBitsAndReducesInFloat32) {
  // The head stays gathered for its backward pass.
  expect_bytes({"framework=torchtitan", "parallel.zero=3"}, kShare * (2 * (2 * kAll - kTable) + 4 * kAll));
  expect_bytes({"framework=torchtitan", "batch.global=16", "parallel.zero=2"}, 2 * kShare * (2 + 4) * kAll);
  expect_bytes({"framework=torchtitan", "parallel.zero=2", "loss=chunked"}, kShare * (6 * kAll + 2 * 2 * kTable));
  expect_bytes({"framework=torchtitan", "parallel.zero=0"}, 2 * kShare * 4 * kAll);
}

// Recorded from torchtitan 0.3.0 on fake tensors, as `./dev interop torchtitan_step` does.
TEST(Behaviours, TorchtitanHoldsAndComputesWhatItsRealStepDoes) {
  for (const auto& [keys, flops, mebibytes] : {std::tuple{"{recompute: none}", 3.6887e14, 66'916},
                                               {"{recompute: full}", 4.8322e14, 26'818},
                                               {"{recompute: per_op, parallel: {zero: 2}}", 4.0845e14, 55'500},
                                               {"{recompute: per_op, loss: chunked}", 4.0845e14, 33'556}}) {
    Value job =
        testing::yaml("{model: llama-3-8b, framework: torchtitan, batch: {seq: 8192}, parallel: {dp: 8, zero: 3}}");
    job.merge(testing::yaml(keys));
    const Planned step = plan_on_cluster(job);
    EXPECT_NEAR(matmul_flops(step.plan.programs[0]) / flops, 1, 1e-4) << keys;
    EXPECT_NEAR(live_bytes(step) / 0x1p20 / mebibytes, 1, 0.02) << keys;
  }
}

// Recorded likewise. The peak is where the embedding's gradient is widened, to be added to the earlier microbatches'.
TEST(Behaviours, TorchtitansPipelineHoldsWhatItsRealStepDoes) {
  const Planned job = planned({"framework=torchtitan", "model={preset: llama-3-8b, num_hidden_layers: 6}",
                               "batch={global: 16, seq: 4096}", "parallel={pp: 2, zero: 1}", "pipeline.schedule=gpipe",
                               "recompute=full"});
  EXPECT_NEAR(live_bytes(job) / 0x1p20 / 13'489, 1, 0.02);
}

TEST(Behaviours, DeepSpeedAllReducesBelowStageThree) {
  expect_bytes({"framework=deepspeed", "batch.global=16", "parallel.zero=0"}, kShare * 2 * 2 * kAll);
  expect_bytes({"framework=deepspeed", "batch.global=16", "parallel.zero=1"}, kShare * 2 * (2 + 1) * kAll);
  expect_bytes({"framework=deepspeed", "batch.global=16", "parallel.zero=2"}, kShare * 2 * (2 * 2 + 1) * kAll);
}

// Elements that DeepSpeed 0.20.3 gathered for a microbatch on two CPU ranks, as `./dev interop deepspeed_step` records.
TEST(Behaviours, DeepSpeedsPrefetcherRunsAheadAndKeepsWhatItHasPassed) {
  const Planned job = planned(
      {"model={model_type: llama, num_hidden_layers: 6, hidden_size: 64, intermediate_size: 192, vocab_size: 512}",
       "model.num_attention_heads=4",
       "framework={preset: deepspeed, reuse_distance: 1.3e5, prefetch_parameters: 1e4, persistent_elements: 100}",
       "gpus=2", "batch.global=2", "batch.seq=32", "parallel.zero=3"});
  EXPECT_NEAR(static_cast<double>(most_received_bytes(job.plan)) / (487'840 + 385'856), 1, 0.01);
}

TEST(Behaviours, DeepSpeedsOffloadTakesTwentyBytesAParameterAndPinnedRounding) {
  for (const std::string_view stage : {"parallel.zero=1", "parallel.zero=2", "parallel.zero=3"}) {
    const Planned job = planned({"framework=deepspeed", stage, "parallel.offload=true"});
    const double each = static_cast<double>(training_footprint(job.plan, job.cluster).host_bytes) / (kAll / 8);
    EXPECT_THAT(each, ::testing::AllOf(::testing::Gt(20), ::testing::Lt(22))) << stage;
  }
}

TEST(Behaviours, MegatronFsdpGathersTheEndsOnceAStep) {
  expect_bytes({"batch.global=16", "parallel.zero=3"},
               kShare * (2 * (2 * 2 * 32 * kBlock + 4 * kAll) + 2 * 2 * kTable));
}

TEST(Behaviours, Fp8ParametersHaveNoSixteenBitCopy) {
  const auto each = [](std::string_view cluster, std::string_view precision, std::string_view narrow) {
    const Planned job = planned({cluster, precision, narrow, "parallel.zero=1", "framework.overlap_gather=false"});
    double bytes = 0;
    for (const Buffer& buffer : job.plan.programs[0].buffers)
      bytes += buffer.kind == BufferKind::kParameter && buffer.lifetime == Lifetime::kPersistent
                   ? static_cast<double>(buffer.bytes)
                   : 0;
    return (bytes - 4 * kTable) / (32 * kBlock);
  };
  EXPECT_NEAR(each("cluster=dgx-b200", "precision=fp8", "framework.fp8_parameters=true"), 1, 0.01);
  EXPECT_NEAR(each("cluster=dgx-h100", "precision=fp8", "framework.fp8_parameters=true"), 2, 0.01);
  EXPECT_NEAR(each("cluster=dgx-b200", "precision=mxfp8", "framework.fp8_parameters=true"), 2.06, 0.01);
  EXPECT_NEAR(each("cluster=dgx-h100", "precision=fp8", "framework.fp8_parameters=false"), 4, 0.01);
}

TEST(Behaviours, PaddlesThirdStageAllReducesWholeGradients) {
  expect_bytes({"framework=paddle-group-sharded", "parallel.zero=3"}, kShare * 2 * (2 * kAll + 2 * kAll));
  expect_bytes({"framework=paddle-group-sharded", "parallel.zero=3", "recompute=full"},
               kShare * 2 * (4 * kAll + 32 * (kBlock + 4096 * 14336)));
}

TEST(Behaviours, EveryLayoutVerifies) {
  testing::for_all(120, [](testing::Random& random) {
    Value job = Value::map({{"kind", "train"},
                            {"model", testing::random_llama(random)},
                            {"batch", testing::yaml("{global: 12, seq: 16}")}});
    testing::add_random_layout(random, job, 12);
    job.set("framework", Value::map({{"preset", random.pick(std::vector{"torchtitan", "deepspeed",
                                                                        "paddle-group-sharded", "megatron-core"})},
                                     {"overlap_reduce", random.chance()},
                                     {"fp8_parameters", random.chance()},
                                     {"bucket_bytes", random.chance() ? 1000 : 1 << 20},
                                     {"reuse_distance", random.between(0, 3) * 4000},
                                     {"live_parameters", random.between(0, 3) * 4000},
                                     {"prefetch_parameters", random.between(0, 2) * 500},
                                     {"persistent_elements", random.between(0, 2) * 100}}));
    job.set("precision", random.pick(std::vector{"bf16", "fp32", "mxfp8"}));
    job.set("loss", random.pick(std::vector{"plain", "fused", "chunked"}));
    if (random.chance(0.3)) job.set("recompute", "per_op");
    if (random.chance(0.3)) job.set("lora", testing::yaml("{targets: [v_proj]}"));
    EXPECT_EQ(find_fault(plan_on_cluster(job).plan), std::nullopt) << to_json(job);
  });
}

}  // namespace
}  // namespace meshwright
