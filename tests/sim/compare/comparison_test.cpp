#include "sim/compare/comparison.h"

#include <filesystem>

#include "model/base/document.h"
#include "model/plan/serialize.h"
#include "sim/engine/simulate.h"
#include "sim/regress/suite.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

constexpr std::int64_t kBytes = 100'000'000;

// Four ranks compute for 10 ms, then send to each of the others in turn.
Plan compute_then_exchange(double kernel_s = 0.01) {
  Program program;
  program.ops().push_back({Kernel{.name = "work", .work = {.seconds = kernel_s}}});
  for (int shift = 1; shift < 4; ++shift) {
    program.ops().push_back({Exchange{0, {{shift, {}, kBytes}}, {{-shift, {}, kBytes}}, true}});
  }
  return {.programs = {program}, .program_of_rank = {0, 0, 0, 0}, .groups = {{"all", {{0, 1, 2, 3}}}}};
}

LoadedRun simulated(const Plan& plan, const std::string& changes = "") {
  const Value description = parse_document("preset: ideal\nnic: {bandwidth: 10GB/s}\n" + changes, {});
  const Cluster cluster = read_cluster(Field(description), "");
  const Simulation simulation = simulate(plan, cluster);
  return {{.plan_hash = plan_hash(plan), .time_s = simulation.time_s, .cluster = cluster.description},
          plan,
          simulation.trace};
}

TEST(Comparison, EqualRunsAgree) {
  const LoadedRun run = simulated(compute_then_exchange());
  const Comparison comparison = compare_runs(run, run);
  EXPECT_TRUE(comparison.op_by_op);
  EXPECT_THAT(comparison.cause, Mentions("agree"));
}

TEST(Comparison, TellsTheSlowRankFromThoseThatWaitedForIt) {
  const Plan plan = compute_then_exchange();
  const Comparison comparison =
      compare_runs(simulated(plan), simulated(plan, "slow_devices: [{rank: 2, slowdown: 3}]"));
  EXPECT_EQ(comparison.slow_rank, 2);
  EXPECT_EQ(comparison.ops.at(0).name, "rank 2 op 0: work");
  EXPECT_NEAR(comparison.ops[0].change_s(), 0.02, 1e-6);
  EXPECT_EQ(comparison.kinds.at(1).name, "exchange");
  EXPECT_GT(comparison.kinds[1].second.waited_s, 0.01);
}

TEST(Comparison, CountsAWaitOnceAndOnlyWhileNothingComputes) {
  // Two receives are posted at the start, for sends that follow the peer's kernel.
  Program receiver;
  receiver.ops().push_back({Kernel{.name = "work", .work = {.seconds = 0.01}}});
  Program sender = receiver;
  for (GroupId group = 0; group < 2; ++group) {
    receiver.ops().push_back({Exchange{group, {}, {{1, {}, 8}}}, 1 + group});
    sender.ops().push_back({Exchange{group, {{0, {}, 8}}}});
  }
  const Plan plan{
      .programs = {receiver, sender}, .program_of_rank = {0, 1}, .groups = {{"a", {{0, 1}}}, {"b", {{0, 1}}}}};
  const Comparison comparison =
      compare_runs(simulated(plan), simulated(plan, "slow_devices: [{rank: 1, slowdown: 3}]"));
  ASSERT_EQ(comparison.ranks.at(1).rank, 0);
  EXPECT_NEAR(comparison.ranks[1].first.waited_s, 0, 1e-4);
  EXPECT_NEAR(comparison.ranks[1].second.waited_s, 0.02, 1e-4);
}

TEST(Comparison, NamesADegradedLink) {
  const Plan plan = compute_then_exchange();
  const Comparison comparison =
      compare_runs(simulated(plan), simulated(plan, "degraded_links: [{link: nic, node: 1, speed: 0.5}]"));
  EXPECT_EQ(comparison.slow_rank, std::nullopt);
  EXPECT_THAT(comparison.slow_link, Mentions("node 1"));
}

TEST(Comparison, DifferentPlansCompareByKind) {
  const Comparison comparison =
      compare_runs(simulated(compute_then_exchange()), simulated(compute_then_exchange(0.03)));
  EXPECT_FALSE(comparison.op_by_op);
  EXPECT_TRUE(comparison.ops.empty());
  EXPECT_THAT(comparison.cause, Mentions("plans differ", "work ops"));
}

TEST(Comparison, AFailedRunSaysWhy) {
  const LoadedRun failed{{.id = 4, .failure = "rank 1 died"}};
  EXPECT_THAT(error_of([&] { compare_runs(failed, failed); }), Mentions("run 4", "rank 1 died"));
}

TEST(Suite, AFolderDoesNotHideAnExampleOfItsName) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder / "all-gather");
  const Suite suite = read_suite(folder.write("suite.yaml", "jobs: [all-gather]"));
  ASSERT_EQ(suite.cases.size(), 1);
  EXPECT_TRUE(suite.cases[0].job.contains("shape"));
}

TEST(Comparison, IdleRanksDoNotHideTheCause) {
  Plan plan{
      .programs = {{}, {}, {}}, .program_of_rank = std::vector<std::int32_t>(32, 2), .groups = {{"all", {{0, 1}}}}};
  for (const Rank rank : {0, 1}) {
    plan.program_of_rank[rank] = rank;
    plan.programs[rank].ops().push_back({Exchange{0, {{1 - rank, {}, kBytes}}, {{1 - rank, {}, kBytes}}}});
  }
  EXPECT_THAT(
      compare_runs(simulated(plan), simulated(plan, "degraded_links: [{link: nic, node: 1, speed: 0.5}]")).cause,
      Mentions("exchange ops take 20", "spends longest"));
}

}  // namespace
}  // namespace meshwright::testing
