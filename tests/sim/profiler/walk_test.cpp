#include "sim/compare/walk.h"

#include "model/base/document.h"
#include "sim/compare/comparison.h"
#include "sim/compare/mismatch.h"
#include "sim/compare/trace_report.h"
#include "sim/engine/simulate.h"
#include "sim/predict/planning.h"
#include "sim/timeline/projection.h"
#include "tests/support/errors.h"
#include "tests/support/profiler_trace.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;

constexpr double kMicro = 1e-6, kExact = 1e-9;

ProfilerTraces traced(const MadeUpJob& job) {
  const TemporaryFolder folder;
  return read_profiler_traces({write_profiler_traces(job, folder / "run")});
}

struct Predicted {
  explicit Predicted(const std::string& keys)
      : planned(plan_on_cluster(
            parse_document("{model: gpt2, batch: {global: 16, micro: 2, seq: 1024}, " + keys + "}", {"job"}))),
        simulation(simulate(planned.plan, planned.cluster)),
        timeline(timeline_of(planned.plan, simulation.trace)) {}

  std::string mismatch(const MadeUpJob& job) const {
    return find_mismatch(traced(job).timeline, planned.plan, planned.cluster, timeline);
  }

  Planned planned;
  Simulation simulation;
  Timeline timeline;
};

void expect_parts_sum(const Walk& walk) {
  double first_s = 0, change_s = 0;
  for (const Walk::Part& part : walk.parts) first_s += part.first_s, change_s += part.change_s;
  EXPECT_NEAR(first_s, walk.first_s, kExact);
  EXPECT_NEAR(change_s, walk.second_s - walk.first_s, kExact);
}

TEST(TraceReport, NamesTheRankThatTheOthersWaitFor) {
  const TraceReport report = report_on(traced({.slow_rank = 2, .slowdown = 1.5}), nullptr);
  EXPECT_EQ(report.slow_rank, 2);
  EXPECT_THAT(report.findings.at(0), Mentions("rank 2 on node2", "300 µs", "matmuls"));
  EXPECT_FALSE(report.host_bound);
  EXPECT_EQ(report_on(traced({}), nullptr).slow_rank, std::nullopt);
}

TEST(TraceReport, BandwidthLeavesOutTheWaiting) {
  const Cluster cluster = preset_cluster("dgx-h100");
  const TraceReport report = report_on(traced({.all_reduce = 3000, .slow_rank = 1, .slowdown = 2}), &cluster);
  const CollectiveSpeed& speed = report.collectives.at(0);
  EXPECT_NEAR(speed.busbw.value(), (64 << 20) * 1.5 / 3e-3, 1);
  const Planned alone =
      plan_on_cluster(parse_document("{kind: collective, op: all_reduce, ranks: 4, bytes: 64MiB}", {"job"}));
  EXPECT_NEAR(speed.expected_time_s.value() / simulate_seconds(alone.plan, alone.cluster), 1, 0.05);
  EXPECT_THAT(report.findings.at(0), Mentions("all_reduce", "of the speed that the cluster should give"));
}

TEST(Walk, BlamesEachPlantedFaultAndGivesItsSize) {
  const Timeline healthy = traced({}).timeline;
  const auto check = [&](const MadeUpJob& job, std::string_view blamed, std::string_view words) {
    const Walk walk = walk_between(healthy, traced(job).timeline);
    expect_parts_sum(walk);
    EXPECT_EQ(walk.blamed, blamed);
    EXPECT_THAT(walk.cause, HasSubstr(words));
    EXPECT_NEAR(walk.gain_s, (job.step() - MadeUpJob().step()) * kMicro, kExact);
  };
  check({.slow_rank = 3, .slowdown = 1.5}, "stragglers", "rank 3");
  check({.load = 200}, "data loading", "200 µs");
  check({.attention = 500}, "attention", "500 µs");
  check({.all_reduce = 700}, "all_reduce", "700 µs");
  check({.extra_all_reduces = 1}, "all_reduce", "1 call of 32 MiB");
  check({}, "", "agree");
}

TEST(Walk, APredictionsPartsSumToItsStep) {
  for (const char* layout : {"parallel: {dp: 4}", "parallel: {tp: 2, pp: 2}", "parallel: {dp: 2, pp: 2, zero: 1}"}) {
    const Predicted job(layout);
    const Walk walk = walk_between(job.timeline, job.timeline, &job.planned.plan);
    expect_parts_sum(walk);
    EXPECT_NEAR(walk.first_s, job.simulation.time_s, kExact);
    const bool has_bubble = std::ranges::count(walk.parts, kBubblePart, &Walk::Part::name) > 0;
    EXPECT_EQ(has_bubble, std::string_view(layout).find("pp") != std::string_view::npos) << layout;
  }
}

TEST(Walk, ATracesGroupsTakeThePlansNames) {
  const Predicted job("parallel: {dp: 4}");
  for (const bool old_format : {false, true}) {
    const Walk walk =
        walk_between(job.timeline, traced({.matmul = 20'000, .all_reduce = 900'000, .old_format = old_format}).timeline,
                     &job.planned.plan, &job.planned.cluster);
    expect_parts_sum(walk);
    EXPECT_EQ(walk.blamed, "dp all_reduce");
    EXPECT_THAT(walk.cause, HasSubstr("of the cluster's speed"));
  }
}

TEST(Compare, TwoPredictionsNameARankThatIsALittleSlower) {
  const auto run = [](const std::string& keys) {
    const Predicted job("parallel: {dp: 8}, " + keys);
    return LoadedRun{{.time_s = job.simulation.time_s, .cluster = job.planned.cluster.description},
                     job.planned.plan,
                     job.simulation.trace};
  };
  EXPECT_EQ(compare_runs(run("name: sound"), run("cluster: {slow_devices: [{rank: 7, slowdown: 1.15}]}")).slow_rank, 7);
}

TEST(Walk, ATraceOfAnotherJobIsSaidToBeSo) {
  const Predicted job("parallel: {dp: 4}");
  EXPECT_EQ(job.mismatch({.matmul = 20'000}), "");
  EXPECT_THAT(job.mismatch({.world = 2}), Mentions("2 ranks", "has 4"));
  EXPECT_THAT(job.mismatch({.matmul = 20'000, .device = "NVIDIA A100-SXM4-80GB"}), HasSubstr("cluster=dgx-a100"));
  EXPECT_THAT(job.mismatch({.matmul = 10}), HasSubstr("even at the GPU's peak"));
  EXPECT_THAT(Predicted("parallel: {dp: 2, tp: 2}").mismatch({.matmul = 20'000}),
              HasSubstr("no traffic in such a group"));
  EXPECT_THAT(Predicted("parallel: {pp: 4}").mismatch({.matmul = 20'000}), HasSubstr("has a pipeline"));
}

}  // namespace
}  // namespace meshwright::testing
