#include "tests/sim/engine/random_plans.h"

#include <array>

namespace meshwright::testing {
namespace {

constexpr GroupId kInner = 0, kOuter = 1, kStages = 2, kWorld = 3, kInnerAgain = 4;

Group lines(std::string name, Rank ranks, Rank stride, Rank size) {
  Group group{.name = std::move(name)};
  for (Rank first = 0; first < ranks; ++first) {
    if (first / stride % size != 0) continue;
    std::vector<Rank>& list = group.lists.emplace_back();
    for (Rank i = 0; i < size; ++i) list.push_back(first + i * stride);
  }
  return group;
}

// Both stages get the same communications in the same order, so the plan cannot deadlock.
class OpMaker {
 public:
  OpMaker(Random& random, int routines, bool in_routine)
      : random_(random),
        routines_(routines),
        serial_(in_routine && random.chance(0.6)),
        local_(in_routine && random.chance(0.7)) {}

  std::array<std::vector<Op>, 2> make(int count) {
    std::array<std::vector<Op>, 2> lists;
    for (int index = 0; index < count; ++index) {
      std::array<Op, 2> ops = pair();
      for (int stage = 0; stage < 2; ++stage) {
        Op& op = lists[stage].emplace_back(std::move(ops[stage]));
        op.stream = serial_ || random_.chance() ? 0 : 3 * random_.between(1, 2);
        while (index > 0 && random_.chance(0.3)) op.waits.push_back(random_.between(0, index - 1));
        if (random_.chance(0.1)) op.label.phase = Phase::kOptimizer;
      }
    }
    return lists;
  }

 private:
  std::int64_t bytes() { return std::int64_t{384} * random_.between(1, 3) << (5 * random_.between(1, 3)); }
  GroupId group() {
    return local_ ? kInner : random_.pick(std::array{kInner, kOuter, kOuter, kStages, kWorld, kInnerAgain});
  }

  std::array<Op, 2> pair() {
    const int choice = random_.between(0, local_ ? 8 : 10);
    if (choice < 3 && routines_ > 0) return twice({.action = Call{random_.between(0, routines_ - 1)}});
    if (choice < 5) return {timed_kernel(1e-4 * random_.unit() * random_.unit()), timed_kernel(1e-4 * random_.unit())};
    if (choice < 6) return twice({.action = Mark{}});
    if (choice < 9) {
      const auto kind = static_cast<CollectiveKind>(random_.between(0, 5));
      return twice({.action = Collective{.kind = kind, .group = group(), .count = bytes()}});
    }
    return choice == 9 ? twice({.action = shift()}) : hand_over();
  }

  static std::array<Op, 2> twice(const Op& op) { return {op, op}; }

  Exchange shift() {
    Exchange exchange{.group = group(), .relative = true};
    const std::int64_t size = bytes();
    for (int left = random_.between(1, 2); left > 0; --left) {
      const int distance = random_.between(-2, 2);
      exchange.sends.push_back({.peer = distance, .bytes = size});
      exchange.receives.push_back({.peer = -distance, .bytes = size});
    }
    return exchange;
  }

  std::array<Op, 2> hand_over() {
    const int from = random_.between(0, 1);
    const std::int64_t size = bytes();
    std::array<Op, 2> ops;
    ops[from].action = Exchange{.group = kStages, .sends = {{.peer = 1 - from, .bytes = size}}};
    ops[1 - from].action = Exchange{.group = kStages, .receives = {{.peer = from, .bytes = size}}};
    return ops;
  }

  Random& random_;
  int routines_;
  bool serial_, local_;
};

}  // namespace

Op timed_kernel(double seconds, StreamId stream, std::vector<OpIndex> waits) {
  return {.action = Kernel{.name = "work", .work = {.seconds = seconds}}, .stream = stream, .waits = std::move(waits)};
}

Plan random_plan(Random& random) {
  const Rank inner = random.pick(std::array{1, 2, 2, 4});
  const Rank outer = random.between(1, 3);
  const Rank ranks = 2 * inner * outer;
  Plan plan{.programs = std::vector<Program>(2),
            .groups = {lines("tp", ranks, 1, inner), lines("dp", ranks, inner, outer), lines("pp", ranks, ranks / 2, 2),
                       lines("world", ranks, 1, ranks), lines("sp", ranks, 1, inner)},
            .runtime = {.launch_s = random.pick(std::array{1e-9, 2e-6, 2e-5, 6e-5})}};
  for (Rank rank = 0; rank < ranks; ++rank) plan.program_of_rank.push_back(rank < ranks / 2 ? 0 : 1);
  const int routines = random.between(0, 4);
  for (int routine = 0; routine < routines; ++routine) {
    auto lists = OpMaker(random, routine, true).make(random.between(0, 6));
    for (int stage = 0; stage < 2; ++stage) plan.programs[stage].routines.push_back({.ops = std::move(lists[stage])});
  }
  auto lists = OpMaker(random, routines, false).make(random.between(1, 14));
  for (int stage = 0; stage < 2; ++stage) plan.programs[stage].ops() = std::move(lists[stage]);
  return plan;
}

void repeat_step(Plan& plan, int times, bool drained) {
  for (Program& program : plan.programs) {
    const std::vector<Op> once = program.ops();
    const auto length = static_cast<OpIndex>(once.size());
    for (int repeat = 1; repeat < times; ++repeat) {
      for (Op op : once) {
        for (OpIndex& wait : op.waits) wait += repeat * length;
        for (OpIndex back = 1; drained && repeat % 2 == 0 && back <= length; ++back)
          op.waits.push_back(repeat * length - back);
        program.ops().push_back(std::move(op));
      }
    }
  }
}

Cluster random_cluster(Random& random, Rank ranks) {
  static const std::array kPresets = {preset_cluster("dgx-h100"), preset_cluster("dgx-a100"), preset_cluster("ideal")};
  Cluster cluster = random.pick(kPresets);
  cluster.devices_per_node = std::min(cluster.devices_per_node, random.pick(std::array{2, 4, 8}));
  cluster.nic.count = std::min(cluster.nic.count, random.pick(std::array{1, 4, 8}));
  cluster.network.nodes_per_leaf = 2;
  cluster.network.oversubscription = random.between(1, 3);
  const Rank unlucky = random.between(0, ranks - 1);
  if (random.chance(0.25)) cluster.slow_devices.push_back({unlucky, 1.5});
  if (random.chance(0.25)) cluster.degraded_links.push_back({LinkKind::kNic, cluster.node_of(unlucky), -1, 0.5});
  return cluster;
}

}  // namespace meshwright::testing
