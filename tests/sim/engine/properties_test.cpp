#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <utility>

#include "sim/engine/sharing/max_min.h"
#include "sim/engine/simulate.h"
#include "tests/sim/engine/random_plans.h"
#include "tests/sim/engine/reference.h"

namespace meshwright::testing {
namespace {

// Whole numbers make ties common, and those are what an incremental solver can get wrong.
PlainFlow random_flow(Random& random, int links, bool whole) {
  PlainFlow flow{.cap = random.chance(0.3) ? random.between(1, 6) : 1000.0};
  const double density = 2.5 / links;
  for (int link = 0; link < links; ++link) {
    if (random.chance(density))
      flow.shares.push_back({link, whole ? (random.chance(0.2) ? 2.0 : 1.0) : 0.1 + random.unit()});
  }
  return flow;
}

TEST(MaxMin, UpdatesGiveTheRatesOfAFullSolve) {
  for_all(150, [](Random& random) {
    const bool whole = random.chance();
    std::vector<double> capacities(random.between(1, 24));
    for (double& capacity : capacities) capacity = whole ? 12 * random.between(1, 2) : 1 + 30 * random.unit();
    engine::MaxMin solver(capacities);
    std::map<int, PlainFlow> flows;
    std::map<int, int> holders;
    std::map<int, double> levels;
    for (int update = 0; update < 60 && !::testing::Test::HasFailure(); ++update) {
      for (int change = random.between(1, 3); change > 0; --change) {
        if (flows.empty() || random.chance(update < 30 ? 0.7 : 0.4)) {
          PlainFlow flow = random_flow(random, static_cast<int>(capacities.size()), whole);
          const int id = solver.add(flow.shares, flow.cap);
          flows[id] = std::move(flow);
        } else {
          const auto gone = std::next(flows.begin(), random.between(0, static_cast<int>(flows.size()) - 1));
          solver.remove(gone->first);
          flows.erase(gone);
        }
      }
      const engine::MaxMin::Changes& changes = solver.solve();
      for (const int id : changes.flows) holders[id] = solver.holder(id);
      for (const int link : changes.links) levels[link] = solver.level(link);
      std::vector<PlainFlow> all;
      for (const auto& entry : flows) all.push_back(entry.second);
      const std::vector<double> expected = plain_max_min(capacities, all);
      auto rate = expected.begin();
      for (const auto& [id, flow] : flows) {
        const double ours = holders[id] == engine::MaxMin::kAtCap ? flow.cap : levels[holders[id]];
        EXPECT_NEAR(ours / *rate++, 1, 1e-8) << "update " << update;
      }
    }
  });
}

template <typename Class>
const Class& class_of(const std::vector<Class>& classes, Rank rank) {
  return *std::find_if(classes.begin(), classes.end(), [&](const Class& of) {
    return std::find(of.ranks.begin(), of.ranks.end(), rank) != of.ranks.end();
  });
}

void expect_same_times(const Simulation& a, const Simulation& b, Rank ranks) {
  constexpr double kRounding = 1e-9;
  EXPECT_NEAR(a.time_s, b.time_s, kRounding);
  for (Rank rank = 0; rank < ranks; ++rank) {
    const RankTime& first = class_of(a.classes, rank);
    const RankTime& second = class_of(b.classes, rank);
    EXPECT_NEAR(first.first_start_s, second.first_start_s, kRounding);
    EXPECT_NEAR(first.last_end_s, second.last_end_s, kRounding);
    EXPECT_NEAR(first.busy_s, second.busy_s, kRounding);
    std::map<std::string, double> difference;
    for (const auto& part : first.parts) difference[part.name] += part.seconds;
    for (const auto& part : second.parts) difference[part.name] -= part.seconds;
    for (const auto& [name, seconds] : difference) EXPECT_NEAR(seconds, 0, kRounding) << name << " of rank " << rank;
  }
}

template <typename Property>
void for_all_plans(int cases, Property property) {
  for_all(cases, [&](Random& random) {
    const Plan plan = random_plan(random);
    property(plan, random_cluster(random, plan.ranks()));
  });
}

TEST(Simulator, EndsEveryOpWhenAPlainSimulatorDoes) {
  for_all_plans(150, [](const Plan& plan, const Cluster& cluster) {
    const Trace trace = simulate(plan, cluster).trace;
    const auto expected = plain_simulation(plan, cluster);
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      const std::vector<Nanoseconds>& ends = class_of(trace.classes, rank).end;
      ASSERT_EQ(ends.size(), expected[rank].size());
      for (std::size_t op = 0; op < ends.size(); ++op) {
        ASSERT_NEAR(static_cast<double>(ends[op]), expected[rank][op] * 1e9, 1) << "rank " << rank << ", op " << op;
      }
    }
  });
}

std::map<std::string, double> bytes_by_kind(const Explanation& explanation) {
  std::map<std::string, double> bytes;
  for (const Explanation::Link& link : explanation.links) bytes[link.kind] += link.bytes * link.alike;
  return bytes;
}

TEST(Folding, ChangesNoResult) {
  int folded_plans = 0;
  for_all_plans(500, [&](const Plan& plan, const Cluster& cluster) {
    const Simulation folded = simulate(plan, cluster);
    const Simulation unfolded = simulate(plan, cluster, {.fold = false});
    ASSERT_EQ(std::ssize(unfolded.classes), plan.ranks());
    folded_plans += folded.classes.size() < unfolded.classes.size() ? 1 : 0;
    expect_same_times(folded, unfolded, plan.ranks());
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      const RankTrace& ours = class_of(folded.trace.classes, rank);
      for (std::size_t op = 0; op < ours.end.size(); ++op) {
        ASSERT_LE(std::abs(ours.start[op] - unfolded.trace.classes[rank].start[op]), 1);
        ASSERT_LE(std::abs(ours.end[op] - unfolded.trace.classes[rank].end[op]), 1);
      }
    }
    auto bytes = bytes_by_kind(folded.explanation);
    for (const auto& [kind, total] : bytes_by_kind(unfolded.explanation)) EXPECT_NEAR(bytes[kind] / total, 1, 1e-6);
  });
  EXPECT_GT(folded_plans, 250);
}

TEST(Simulator, GivesTheSameTotalsWithoutATrace) {
  for_all_plans(200, [](const Plan& plan, const Cluster& cluster) {
    expect_same_times(simulate(plan, cluster), simulate(plan, cluster, {.trace = false}), plan.ranks());
  });
}

TEST(Shortcuts, ChangeNoStepTime) {
  for_all(2500, [](Random& random) {
    Plan plan = random_plan(random);
    repeat_step(plan, random.between(3, 6), random.chance());
    const Cluster cluster = random_cluster(random, plan.ranks());
    EXPECT_NEAR(simulate_seconds(plan, cluster), simulate(plan, cluster, {.trace = false}).time_s, 1e-10);
  });
}

template <typename Parts>
double sum_of(const Parts& parts) {
  double sum = 0;
  for (const auto& part : parts) sum += part.seconds;
  return sum;
}

TEST(Explanation, AccountsForTheWholeStep) {
  for_all_plans(300, [](const Plan& plan, const Cluster& cluster) {
    const Simulation simulation = simulate(plan, cluster);
    const Explanation& explanation = simulation.explanation;
    for (const RankTime& time : simulation.classes) EXPECT_NEAR(sum_of(time.parts), simulation.time_s, 1e-12);
    EXPECT_NEAR(sum_of(explanation.critical_parts), simulation.time_s, 1e-12);
    double reached = simulation.time_s;
    for (auto stretch = explanation.critical_path.rbegin(); stretch != explanation.critical_path.rend(); ++stretch) {
      EXPECT_EQ(stretch->end_s, std::exchange(reached, stretch->start_s));
      const Nanoseconds end = class_of(simulation.trace.classes, stretch->rank).end[stretch->op];
      EXPECT_NEAR(static_cast<double>(end), stretch->end_s * 1e9, 1);
    }
    for (const Explanation::Link& link : explanation.links) {
      double bytes = 0, from = 0;
      for (const float load : link.load) {
        bytes += load * link.capacity * std::min(explanation.bin_s, simulation.time_s - from);
        from += explanation.bin_s;
      }
      EXPECT_NEAR(bytes / link.bytes, 1, 1e-3) << link.name;
    }
  });
}

}  // namespace
}  // namespace meshwright::testing
