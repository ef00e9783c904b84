#include <gmock/gmock.h>

#include <cmath>
#include <fstream>

#include "model/base/document.h"
#include "model/cluster/tuning.h"
#include "model/training/placement.h"
#include "sim/calibrate/least_squares.h"
#include "sim/cost/kernel_cost.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/accuracy/published_runs.h"
#include "tests/support/property.h"

namespace meshwright {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Changes = std::vector<std::string>;

constexpr const char* kDense = "{model: {preset: llama-3-8b, num_hidden_layers: 8}, batch: {global: 4, seq: 8192}}";
constexpr const char* kSmallExperts =
    "{model: {preset: qwen3-30b-a3b, num_hidden_layers: 8}, cluster: {preset: dgx-b200}, batch: {global: 64, seq: 512},"
    " framework: {preset: megatron-core}, parallel: {dp: 8, ep: 8, zero: 1}, moe: {dispatcher: alltoall}}";

Value answer(const char* text, const Changes& changes = {}) {
  Value job = parse_document(text, {"job.yaml"});
  for (const std::string& change : changes) apply_override(job, change);
  const Planned planned = plan_on_cluster(job);
  return to_value(predict(planned.plan, planned.cluster, {.trace = false}));
}

double seconds(const char* text, const Changes& changes = {}) { return answer(text, changes)["time_s"].number(); }

TEST(Placement, KeepsExpertGroupsInsideRacksWheneverTheyFit) {
  const Cluster racks = preset_cluster("gb200-nvl72");
  testing::for_all(300, [&](testing::Random& random) {
    Parallelism parallel{.tp = 1 << random.between(0, 3),
                         .pp = random.between(1, 6),
                         .ep = random.between(2, 72),
                         .order = Framework().order};
    parallel.dp = parallel.ep * random.between(1, 4);
    const std::int64_t domain = std::int64_t{training::segment_nodes(parallel, racks)} * 4;
    const auto stays_inside = [&](std::int64_t size, std::int64_t within) {
      for (std::int64_t first = 0; first < parallel.ranks(); first += size) {
        if (first / within != (first + size - 1) / within) return false;
      }
      return true;
    };
    bool possible = false;
    for (std::int64_t ranks = 4; ranks <= 72; ranks += 4)
      possible |= stays_inside(parallel.tp, ranks) && stays_inside(parallel.ep, ranks);
    EXPECT_TRUE(stays_inside(parallel.tp, domain));
    EXPECT_EQ(stays_inside(parallel.ep, domain), possible);
    EXPECT_EQ(training::placement_notes(parallel, racks).empty(), possible);
  });
}

TEST(Placement, ASegmentThatCutsThroughGroupsIsSlowAndSaysSo) {
  const Changes rack = {"cluster.preset=gb200-nvl72", "parallel.dp=128", "parallel.ep=64",
                        "batch.global=128",           "batch.seq=8192",  "cuda_graphs=full"};
  const auto with = [&](const char* change) {
    Changes changes = rack;
    changes.emplace_back(change);
    return answer(kSmallExperts, changes);
  };
  const Value placed = with("cluster.nvlink.segment=auto"), whole = with("cluster.nvlink.segment=18");
  EXPECT_EQ(placed["time_s"], with("cluster.nvlink.nodes=16")["time_s"]);
  EXPECT_GT(whole["time_s"].number(), 1.5 * placed["time_s"].number());
  EXPECT_THAT(to_json(whole["notes"]), HasSubstr("Some ep groups cross the network"));
  EXPECT_THAT(to_json(placed["notes"]), Not(HasSubstr("cross")));
}

TEST(Host, LimitsSmallExpertsUntilGraphsTakeTheirLaunches) {
  const double eager_s = seconds(kSmallExperts);
  EXPECT_NEAR(seconds(kSmallExperts, {"batch.seq=256"}), eager_s, 0.03 * eager_s);
  EXPECT_NEAR(seconds(kSmallExperts, {"cluster.device.host_slowdown=2"}), 2 * eager_s, 0.1 * eager_s);
  const double partial_s = seconds(kSmallExperts, {"cuda_graphs=[attn, moe_router, moe_preprocess]"});
  const double full_s = seconds(kSmallExperts, {"cuda_graphs=full"});
  EXPECT_LT(partial_s, 0.85 * eager_s);
  EXPECT_LT(full_s, 0.7 * partial_s);
  EXPECT_EQ(seconds(kSmallExperts, {"cuda_graphs=full", "cluster.device.host_slowdown=2"}), full_s);
  EXPECT_GT(seconds(kSmallExperts, {"framework.release=2025-04"}), eager_s);
}

TEST(Host, WaitsForTokenCountsOnceALayerUnlessShapesArePadded) {
  const auto cost = [](const char* routing) {
    const auto waiting = [&](const char* wait) { return seconds(kSmallExperts, {"batch.seq=32768", routing, wait}); };
    return waiting("framework.count_wait=3ms") - waiting("framework.count_wait=1ms");
  };
  EXPECT_NEAR(cost("moe.routing=balanced"), 8 * 8 * 2e-3, 0.012);
  EXPECT_EQ(cost("moe.routing=drop_and_pad"), 0);
}

TEST(Precision, NarrowerRecipesAreFasterAndKeepLess) {
  const auto with = [](const char* precision) { return answer(kDense, {"cluster=gb300-nvl72", precision}); };
  const auto kept = [](const Value& of) { return of["stage_memory"].items()[0]["activations"].number(); };
  const Value wide = with("precision=bf16"), eight = with("precision=mxfp8"), four = with("precision=nvfp4");
  EXPECT_LT(eight["time_s"].number(), wide["time_s"].number());
  EXPECT_LT(four["time_s"].number(), eight["time_s"].number());
  // A block's four linear layers have 3 x 4,096 + 14,336 inputs a token, at a byte each or at nine sixteenths.
  const double inputs = 8 * 8192.0 * (3 * 4096 + 14336);
  EXPECT_NEAR(kept(eight) - kept(four), inputs * 7 / 16, 0.01 * inputs);
  EXPECT_THAT(to_json(answer(kDense, {"precision=mxfp8"})["notes"]), HasSubstr("has no mxfp8 matmuls"));
}

TEST(Devices, APowerCapSlowsTensorCoresByItsExponent) {
  const auto matmul_s = [](const std::string& device) {
    const Value keys = parse_document("{device: {power_exponent: 0.5, " + device + "}}", {"cluster"});
    const std::int64_t side = 1 << 17;
    return kernel_seconds(read_cluster(Field(keys), "dgx-h100"),
                          {.kind = Work::Kind::kMatmul, .flops = 1e16, .m = side, .n = side, .k = side});
  };
  EXPECT_NEAR(matmul_s("power: 0.35 kW") / matmul_s("power: 700"), std::sqrt(2), 1e-3);
  EXPECT_THAT([&] { matmul_s("power: 900W"); }, ThrowsMessage<InputError>(HasSubstr("caps nothing")));
  EXPECT_THAT([&] { matmul_s("power: 5 amps"); }, ThrowsMessage<InputError>(HasSubstr("such as 500W")));
}

TEST(Devices, AReleaseReadsAsAMonthOrAContainersTag) {
  const auto at = [](const std::string& release) {
    return seconds(kDense, {"cluster=dgx-b200", "framework.release=" + release});
  };
  EXPECT_EQ(at("25.10"), at("2025-10"));
  EXPECT_EQ(at("2026-08"), seconds(kDense, {"cluster=dgx-b200"}));
  EXPECT_GT(at("2025-01"), at("2025-10"));
  EXPECT_THAT([&] { at("2025-13"); }, ThrowsMessage<InputError>(HasSubstr("framework.release")));
}

// The presets were fitted to whole steps, so single kernels check how the rates follow from shapes.
TEST(Devices, KernelsFollowTheRatesMeasuredOnB200) {
  const Cluster cluster = preset_cluster("dgx-b200");
  std::map<std::string, std::vector<double>> errors;
  const double then = cluster.device.tuning->slowdown_in(2026 * 12);
  std::ifstream file("data/measurements/b200-kernels.csv");
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    const std::vector<std::string> cells = testing::cells_of(line);
    const auto cell = [&](int column) { return std::stod(cells.at(column)); };
    const double batch = cell(1), m = cell(2), n = cell(3), k = cell(4);
    Work work{Work::Kind::kMatmul, DType::kBFloat16, 2 * batch * m * n * k, batch * (2 * k * (m + n) + cell(6) * m * n),
              std::llround(batch), std::llround(m),  std::llround(n),       std::llround(k)};
    if (cells[0] == "grouped_matmul") work.launches = static_cast<std::int32_t>(batch);
    if (cells[0].starts_with("attention")) {
      work.kind = Work::Kind::kAttention;
      work.flops = batch * m * n * (k + cell(5)) * (cells[0] == "attention" ? 1 : 2.5);
      work.bytes = 0;
    }
    errors[cells[0]].push_back(std::log(kernel_seconds(cluster, work) * then * cell(7) * 2250e12 / work.flops));
  }
  ASSERT_EQ(errors.size(), 4);
  // Attention has one rate for both passes, which is nearer that of the longer, backward one.
  for (const auto& [kernel, own] : errors)
    EXPECT_LT(summarize_errors(own).median, kernel == "attention" ? 0.24 : 0.17) << kernel;
}

double width_of(const Value& of) {
  return of["time_range_s"].items()[1].number() / of["time_range_s"].items()[0].number();
}

TEST(Ranges, HoldThePredictionAndWidenAwayFromMeasuredRuns) {
  const Value known = answer(kDense);
  EXPECT_LT(known["time_range_s"].items()[0].number(), known["time_s"].number());
  EXPECT_GT(known["time_range_s"].items()[1].number(), known["time_s"].number());
  EXPECT_GT(known["peak_range_bytes"].items()[1].integer(), known["peak_bytes"].integer());
  EXPECT_THAT(known["range_basis"].text(), Not(HasSubstr("wider")));
  for (const auto& [change, cause] :
       {std::pair{"cluster=l40s", "L40S"}, {"precision=fp32", "fp32"}, {"cluster.device.name=MI300X", "custom GPU"}}) {
    const Value other = answer(kDense, {change});
    EXPECT_GT(width_of(other), width_of(known)) << change;
    EXPECT_THAT(other["range_basis"].text(), HasSubstr(cause));
  }
  EXPECT_NEAR(width_of(answer(kDense, {"framework.time_error=0.03"})), 1.03 * 1.03, 1e-9);
}

TEST(Ranges, ACustomGpuNamesTheFiguresThatItBorrowed) {
  EXPECT_EQ(answer(kDense, {"cluster.device.memory=95GiB"})["notes"].size(), 0);
  EXPECT_THAT(to_json(answer(kDense, {"cluster.device={name: MI300X, memory: 192GB, tflops: {bf16: 1307}}"})["notes"]),
              AllOf(HasSubstr("memory_bandwidth, tflops.fp8"), HasSubstr("efficiency.matmul"), HasSubstr("dgx-h100"),
                    Not(HasSubstr("bf16"))));
}

}  // namespace
}  // namespace meshwright
