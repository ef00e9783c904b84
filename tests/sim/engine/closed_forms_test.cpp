#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/flows/flows_job.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/sim/engine/random_plans.h"

namespace meshwright::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

constexpr std::int64_t kMillisecondOfBytes = 50'000'000;  // on a NIC of the ideal cluster

const Cluster& ideal() {
  static const Cluster kCluster = preset_cluster("ideal");
  return kCluster;
}

Plan plan_with(std::vector<std::vector<Op>> programs) {
  Plan plan{.groups = {{"all", {{}}}}};
  for (std::vector<Op>& ops : programs) {
    plan.groups[0].lists[0].push_back(plan.ranks());
    plan.program_of_rank.push_back(plan.ranks());
    plan.programs.emplace_back().ops() = std::move(ops);
  }
  return plan;
}

Op send_to(int peer, StreamId stream = 0, std::optional<double> delay_s = {}) {
  return {.action = Exchange{.group = 0, .sends = {{peer, {}, kMillisecondOfBytes}}, .delay_s = delay_s},
          .stream = stream};
}

Op receive_from(int peer) { return {.action = Exchange{.group = 0, .receives = {{peer, {}, kMillisecondOfBytes}}}}; }

double part(const RankTime& time, std::string_view name) {
  for (const RankTime::Part& known : time.parts) {
    if (known.name == name) return known.seconds;
  }
  return 0;
}

Prediction predict_job(const std::string& text) {
  const Planned planned = plan_on_cluster(parse_document(text, {"job.yaml", "."}));
  return predict(planned.plan, planned.cluster);
}

TEST(Streams, OverlapUntilOneWaitsForAnother) {
  const Simulation simulation =
      simulate(plan_with({{timed_kernel(3e-6), timed_kernel(1e-6, 1), timed_kernel(1e-6, 1, {0})}}), ideal());
  EXPECT_THAT(simulation.trace.classes[0].end, ElementsAre(3000, 1000, 4000));
  EXPECT_THAT(simulation.trace.classes[0].cause_op, ElementsAre(kNone, kNone, 0));
  EXPECT_DOUBLE_EQ(simulation.classes[0].busy_s, 4e-6);
}

TEST(Host, PacesKernelsShorterThanALaunch) {
  Plan plan = plan_with({std::vector<Op>(100, timed_kernel(1e-6))});
  plan.runtime.launch_s = 5e-6;
  const Simulation simulation = simulate(plan, ideal());
  EXPECT_DOUBLE_EQ(simulation.time_s, 99 * 5e-6 + 1e-6);
  EXPECT_THAT(simulation.explanation.bottleneck, HasSubstr("The host is the limit"));
}

TEST(Exchange, WaitsForTheLatePeerAndNamesIt) {
  const Simulation simulation = simulate(plan_with({{timed_kernel(2e-3), send_to(1)}, {receive_from(0)}}), ideal());
  EXPECT_DOUBLE_EQ(simulation.time_s, 3e-3);
  const RankTrace& receiver = simulation.trace.classes[1];
  EXPECT_EQ(std::tuple(receiver.start[0], receiver.cause_rank[0], receiver.cause_op[0]), std::tuple(0, 0, 1));
  EXPECT_DOUBLE_EQ(part(simulation.classes[1], "idle"), 2e-3);
  EXPECT_DOUBLE_EQ(part(simulation.classes[1], "all"), 1e-3);
}

TEST(Exchange, IsExposedOnlyWhereNoComputeHidesIt) {
  const Simulation simulation =
      simulate(plan_with({{send_to(1, 1), timed_kernel(0.75e-3)}, {receive_from(0)}}), ideal());
  EXPECT_DOUBLE_EQ(part(simulation.classes[0], "compute"), 0.75e-3);
  EXPECT_DOUBLE_EQ(part(simulation.classes[0], "all"), 0.25e-3);
}

TEST(Exchange, WithADelayNeverHoldsTheSender) {
  const Plan plan =
      plan_with({{send_to(1, 0, 4e-6), send_to(1, 0, 4e-6)}, {receive_from(0), timed_kernel(1e-6), receive_from(0)}});
  const Trace trace = simulate(plan, ideal()).trace;
  EXPECT_THAT(trace.classes[0].end, ElementsAre(0, 0));
  EXPECT_THAT(trace.classes[1].end, ElementsAre(4000, 5000, 5000));
}

// Rank 1 is late for the first send. The second shares its communicator, and so starts only when that has ended. The
// third has a communicator of its own, but cannot start before the second has.
TEST(LaunchOrder, HoldsCommunicationBehindWhatWasIssuedEarlier) {
  const Op other_send{.action = Exchange{.group = 1, .sends = {{1, {}, kMillisecondOfBytes}}}, .stream = 3};
  const Op other_receive{.action = Exchange{.group = 1, .receives = {{0, {}, kMillisecondOfBytes}}}};
  Plan plan = plan_with({{send_to(1, 1), send_to(1, 2), other_send, timed_kernel(1e-3)},
                         {timed_kernel(5e-3), receive_from(0), receive_from(0)},
                         {other_receive}});
  plan.groups.push_back({"pair", {{0, 2}}});
  EXPECT_THAT(simulate(plan, ideal()).trace.classes[0].start, ElementsAre(0, 6'000'000, 6'000'000, 0));
  plan.runtime.launch_order = false;
  EXPECT_THAT(simulate(plan, ideal()).trace.classes[0].start, ElementsAre(0, 6'000'000, 0, 0));
}

TEST(Pipeline, FillsAndDrains) {
  constexpr int kStages = 5, kMicrobatches = 7;
  std::vector<std::vector<Op>> programs(kStages);
  for (int stage = 0; stage < kStages; ++stage) {
    for (int microbatch = 0; microbatch < kMicrobatches; ++microbatch) {
      if (stage > 0) programs[stage].push_back(receive_from(stage - 1));
      programs[stage].push_back(timed_kernel(1e-3));
      if (stage + 1 < kStages) programs[stage].push_back(send_to(stage + 1, 0, 1e-4));
    }
  }
  const Simulation simulation = simulate(plan_with(programs), ideal());
  EXPECT_DOUBLE_EQ(simulation.time_s, (kMicrobatches + kStages - 1) * 1e-3 + (kStages - 1) * 1e-4);
  EXPECT_EQ(simulation.explanation.critical_path.size(), kMicrobatches + 2 * (kStages - 1));
  EXPECT_THAT(simulation.explanation.bottleneck, HasSubstr("the busiest works for 61% of the step"));
}

TEST(HostLinks, CarryReadsAndThenCopies) {
  constexpr std::int64_t kBytes = 320'000'000;
  Plan plan = plan_with({{{.action = FileAccess{.ranges = {{0, {0}, kBytes}}}},
                          {.action = Copy{.moves = {{.from = {0}, .to = {1}, .run = kBytes}}}}}});
  plan.programs[0].buffers = {{.bytes = kBytes, .space = Space::kHost}, {.bytes = kBytes}};
  const Simulation simulation = simulate(plan, ideal());
  EXPECT_NEAR(part(simulation.classes[0], "disk"), kBytes / 20e9, 1e-11);
  EXPECT_NEAR(part(simulation.classes[0], "host"), kBytes / 64e9, 1e-11);
  EXPECT_THAT(simulation.explanation.bottleneck, HasSubstr("node 0 disk read"));
}

TEST(Folding, ASlowDeviceUnfoldsOnlyWhatItTouches) {
  constexpr Rank kRanks = 1024;
  Plan plan = plan_with({{timed_kernel(1e-2), {.action = Collective{.group = 0, .count = 1 << 20}}}});
  plan.program_of_rank.resize(kRanks);
  plan.groups[0].lists.assign(kRanks / 8, {});
  for (Rank rank = 0; rank < kRanks; ++rank) plan.groups[0].lists[rank / 8].push_back(rank);
  Cluster cluster = preset_cluster("dgx-h100");
  const Simulation healthy = simulate(plan, cluster);
  cluster.slow_devices.push_back({100, 2});
  const Simulation slowed = simulate(plan, cluster);
  EXPECT_EQ(healthy.classes.size(), 1);
  EXPECT_EQ(slowed.classes.size(), 3);  // itself, its group, and the rest
  EXPECT_NEAR(slowed.time_s, healthy.time_s + 1e-2, 1e-11);
  EXPECT_THAT(slowed.explanation.bottleneck, HasSubstr("rank 100, which is 2 times slower"));
}

TEST(Simulator, RefusesWhatCannotEnd) {
  const Plan crossed = plan_with({{send_to(1), receive_from(1)}, {send_to(0), receive_from(0)}});
  EXPECT_THAT([&] { simulate(crossed, ideal()); }, ThrowsMessage<InputError>(HasSubstr("deadlocks: rank 0")));
  const Plan unanswered = plan_with({{send_to(1)}, {}});
  EXPECT_THAT([&] { simulate(unanswered, ideal()); }, ThrowsMessage<InputError>(HasSubstr("deadlocks: rank 0")));
  const Plan endless = plan_with({std::vector<Op>(5, timed_kernel(1e6))});
  EXPECT_THAT([&] { simulate(endless, ideal()); }, ThrowsMessage<InputError>(HasSubstr("46 days")));
}

TEST(Simulator, StopsWhenCancelled) {
  const std::atomic<bool> stop = true;
  EXPECT_THROW(simulate(plan_with({{timed_kernel(1)}}), ideal(), {.cancel = CancelToken(stop)}), Cancelled);
}

// Three flows share host 0's NIC, which leaves two thirds of host 1's for the fourth. That one ends at 1.5 ms, when
// the others are half done.
TEST(Flows, ShareLinksMaxMinFairly) {
  const Prediction prediction = predict_job(R"(
    cluster: ideal
    flows: [{src: 1, dst: 0, bytes: 50MB}, {src: 2, dst: 0, bytes: 50MB}, {src: 3, dst: 0, bytes: 50MB},
            {src: 1, dst: 2, bytes: 50MB}, {src: 5, dst: 7, bytes: 0, start: 1ms}])");
  std::vector<double> finish;
  const Value summary = to_value(prediction);
  for (const Value& time : summary["finish_s"].items()) finish.push_back(time.number());
  EXPECT_THAT(finish, Pointwise(DoubleNear(1e-9), {3e-3, 3e-3, 3e-3, 1.5e-3, 1e-3}));
  EXPECT_THAT(summary["bottleneck"].text(), HasSubstr("node 0 NIC 0 in, a link shared"));
  const Value& busiest = summary["links"].items().front();
  EXPECT_EQ(busiest["name"].text(), "node 0 NIC 0 in");
  for (const Value& load : busiest["load"].items()) EXPECT_EQ(load.number(), 1);
}

TEST(Flows, OfOnePairMayOvertakeEachOther) {
  const Plan plan = plan_of_flows({{0, 1, kMillisecondOfBytes, 5e-3}, {0, 1, kMillisecondOfBytes, 0}});
  EXPECT_THAT(simulate(plan, ideal()).trace.classes[0].end, ElementsAre(6'000'000, 1'000'000));
}

TEST(Flows, LeaveTheRanksTheyDoNotNameInOneClass) {
  EXPECT_EQ(simulate(plan_of_flows({{3, 50'000, 1000}}), ideal()).classes.size(), 3);
}

TEST(Flows, PayNoLaunchOrLibraryCosts) {
  const Cluster cluster = preset_cluster("dgx-h100");
  const Plan plan = plan_of_flows(std::vector<Flow>(10, {0, 1, 1000}));
  EXPECT_NEAR(simulate(plan, cluster).time_s, 10'000 / cluster.nvlink.bandwidth, 1e-11);
}

TEST(Flows, NameTheKeyOfBadInput) {
  for (const auto& [flows, cause] : std::vector<std::pair<std::string, std::string>>{
           {"[]", "flows: missing or empty"},
           {"[{src: 1, dst: 1, bytes: 1}]", "flows[0].dst: rank 1 is also the src"},
           {"[{src: 0, dst: 1}]", "flows[0].bytes: missing"},
           {"[{src: 0, dst: -1, bytes: 1}]", "flows[0].dst"},
           {"[{src: 0, dst: 1, bytes: 1, start: -1}]", "flows[0].start"},
           {"[{src: 0, dst: 1, bytes: 1, strat: 1}]", "did you mean 'start'"},
           {"[{src: 0, dst: 1, bytes: 1e15}, {src: 0, dst: 1, bytes: 1e15}]", "flows[1].bytes: too large"}}) {
    const std::string job = "{kind: flows, flows: " + flows + "}";
    EXPECT_THAT([&] { predict_job(job); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace meshwright::testing
