#include <map>

#include "tests/sim/predict/random_step.h"

// A step whose periods are skipped must come out as if each of its ops had been simulated.
namespace meshwright::testing {
namespace {

constexpr double kRounding = 1e-8;

void expect_same_totals(const std::map<std::string, double>& ours, const std::map<std::string, double>& whole) {
  ASSERT_EQ(ours.size(), whole.size());
  for (const auto& [name, total] : whole) EXPECT_NEAR(ours.at(name), total, kRounding + 1e-6 * total) << name;
}

std::map<std::string, double> totals_of(const Simulation& simulation) {
  std::map<std::string, double> totals;
  for (const RankTime& ranks : simulation.classes) {
    const std::string rank = fmt::format("rank {} ", ranks.ranks.front());
    for (const RankTime::Part& part : ranks.parts) totals[rank + part.name] = part.seconds;
    totals[rank + "start"] = ranks.first_start_s;
    totals[rank + "end"] = ranks.last_end_s;
  }
  for (const Explanation::Communication& row : simulation.explanation.communications) {
    totals[row.group + row.op + " count"] += static_cast<double>(row.count);
    totals[row.group + row.op + " seconds"] += row.total_s;
  }
  for (const Explanation::Link& link : simulation.explanation.links) totals[link.name] = link.bytes;
  for (const Explanation::Part& part : simulation.explanation.critical_parts) totals["critical"] += part.seconds;
  return totals;
}

void expect_same_trace(const RankTrace& ours, const RankTrace& whole) {
  ASSERT_EQ(ours.start.size(), whole.start.size());
  for (std::size_t op = 0; op < whole.start.size(); ++op) {
    ASSERT_LE(std::abs(ours.start[op] - whole.start[op]) + std::abs(ours.end[op] - whole.end[op]), 2) << "op " << op;
  }
}

/// Ties may go either way, so causes and the critical path are checked against the times.
void expect_sound_causes(const Simulation& simulation) {
  std::map<Rank, const RankTrace*> traces;
  for (const RankTrace& trace : simulation.trace.classes) traces[trace.ranks.front()] = &trace;
  for (const auto& [rank, trace] : traces) {
    for (std::size_t op = 0; op < trace->start.size(); ++op) {
      if (trace->cause_op[op] == kNone) continue;
      const RankTrace& cause = *traces.at(trace->cause_rank[op]);
      ASSERT_LE(cause.start.at(trace->cause_op[op]), trace->end[op]);
      ASSERT_GE(cause.end.at(trace->cause_op[op]), trace->start[op]) << "op " << op << " of rank " << rank;
    }
  }
  double reached_s = simulation.explanation.critical_path.front().start_s;
  for (const Explanation::Stretch& stretch : simulation.explanation.critical_path) {
    ASSERT_NEAR(stretch.start_s, std::exchange(reached_s, stretch.end_s), kRounding);
    ASSERT_NEAR(stretch.end_s, 1e-9 * static_cast<double>(traces.at(stretch.rank)->end.at(stretch.op)), kRounding);
  }
  EXPECT_NEAR(reached_s, simulation.time_s, kRounding);
}

TEST(SteadyState, GivesWhatTheWholeStepGives) {
  int cases = 0, shortened = 0;
  for_all(30, [&](Random& random) {
    Value job = random_step(random);
    const std::int64_t global = job["batch"]["global"].integer() * random.between(8, 20);
    job = changed(job, {fmt::format("batch.global={}", global),
                        random.pick(std::vector{"batch.micro=1", "batch.seq=128", "cluster.device.launch=200us",
                                                "cluster.slow_devices=[{rank: 1, slowdown: 1.3}]"})});
    SCOPED_TRACE(to_json(job));
    const Planned planned = plan_on_cluster(job);
    const Simulation ours = simulate(planned.plan, planned.cluster);
    const Simulation whole = simulate(planned.plan, planned.cluster, {.skip_periods = false});
    ++cases;
    shortened += ours.skipped_periods > 0 ? 1 : 0;
    EXPECT_EQ(whole.skipped_periods, 0);
    EXPECT_NEAR(ours.time_s, whole.time_s, kRounding);
    EXPECT_NEAR(simulate_seconds(planned.plan, planned.cluster), whole.time_s, kRounding);
    expect_same_totals(totals_of(ours), totals_of(whole));
    for (std::size_t i = 0; i < whole.classes.size(); ++i)
      expect_same_trace(ours.trace.classes[i], whole.trace.classes[i]);
    expect_sound_causes(ours);
  });
  EXPECT_GE(3 * shortened, cases);
}

// The host loses a little ground in each period, and holds the device up only near the end.
TEST(SteadyState, IsNotAssumedWhileTheHostsLeadShrinks) {
  constexpr int kKernels = 400;
  constexpr double kLeadS = 1e-3, kKernelS = 7e-6, kLaunchS = 10e-6;
  Plan plan{.programs = std::vector<Program>(1), .program_of_rank = {0}};
  plan.runtime.launch_s = kLaunchS;
  std::vector<Op>& ops = plan.programs[0].ops();
  ops.push_back({Kernel{.name = "lead", .work = {.seconds = kLeadS}}});
  for (int i = 0; i < kKernels; ++i)
    ops.push_back({Kernel{.name = "short", .work = {.seconds = kKernelS}}, 1 - i % 2, {i}});
  EXPECT_NEAR(simulate(plan, preset_cluster("dgx-h100")).time_s, kKernels * kLaunchS + kKernelS, 1e-12);
}

}  // namespace
}  // namespace meshwright::testing
