#include "model/plan/verify.h"

#include <numeric>
#include <set>

#include "model/plan/verify/footprint.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

constexpr BufferId kIn = 0, kOut = 1, kScratch = 2;
constexpr std::int64_t kShard = 16;  // bytes: four floats

Group everyone(int ranks) {
  Group group{"all", {std::vector<Rank>(ranks)}};
  std::iota(group.lists[0].begin(), group.lists[0].end(), 0);
  return group;
}

Op floats(Address from, Address to, std::int64_t count, std::optional<Reduction> combine = {}) {
  return {Copy{{{from, to, count}}, DType::kFloat32, DType::kFloat32, combine}};
}

// Each rank holds a quarter of 16 floats, or with `partial` a term of all of them, and wants them all. No ops yet.
Plan four_ranks(bool partial) {
  Plan plan{.program_of_rank = {0, 1, 2, 3}, .groups = {everyone(4)}, .tensors = {{"x", {16}}}};
  for (int rank = 0; rank < 4; ++rank) {
    Program program{.buffers = {{"in", 4 * kShard, BufferKind::kInput, Lifetime::kPersistent},
                                {"out", 4 * kShard, BufferKind::kOutput, Lifetime::kPersistent},
                                {"scratch", 4 * kShard}}};
    Binding input{.tensor = 0, .at = {kIn}, .region = {{{std::int64_t{4} * rank, 4}}}};
    if (partial) input = {.tensor = 0, .at = {kIn}, .region = {{{0, 16}}}, .term = rank, .terms = 4};
    program.bindings = {input, {.tensor = 0, .role = Binding::Role::kOutput, .at = {kOut}, .region = {{{0, 16}}}}};
    plan.programs.push_back(program);
  }
  return plan;
}

// A ring all-gather: op 0 copies the rank's own shard, and ops 1 to 3 pass on what has just arrived.
Plan ring_gather() {
  Plan plan = four_ranks(false);
  for (int rank = 0; rank < 4; ++rank) {
    const auto slot = [&](int back) { return Address{kOut} + (rank + 4 - back) % 4 * kShard; };
    plan.programs[rank].ops().push_back(floats({kIn}, slot(0), 4));
    for (int round = 0; round < 3; ++round) {
      plan.programs[rank].ops().push_back(
          {Exchange{0, {{(rank + 1) % 4, slot(round), kShard}}, {{(rank + 3) % 4, slot(round + 1), kShard}}}});
    }
  }
  return plan;
}

// An all-reduce in which each rank fetches the others' terms in turn and adds them.
Plan sum_of_terms() {
  Plan plan = four_ranks(true);
  for (int rank = 0; rank < 4; ++rank) {
    std::vector<Op>& ops = plan.programs[rank].ops();
    ops.push_back(floats({kIn}, {kOut}, 16));
    for (int shift = 1; shift < 4; ++shift) {
      ops.push_back({Exchange{0, {{shift, {kIn}, 4 * kShard}}, {{-shift, {kScratch}, 4 * kShard}}, true}});
      ops.push_back(floats({kScratch}, {kOut}, 16, Reduction::kSum));
    }
  }
  return plan;
}

Exchange& exchange(Plan& plan, Rank rank, OpIndex op) {
  return std::get<Exchange>(plan.programs[rank].ops()[op].action);
}
std::string fault(const Plan& plan) { return find_fault(plan).value_or("(none)"); }

TEST(Verifier, ProvesSoundPlans) {
  for (const Plan& plan : {ring_gather(), sum_of_terms()}) {
    EXPECT_EQ(fault(plan), "(none)");
    EXPECT_TRUE(verify(plan).values_proved);
  }
}

TEST(Verifier, RejectsADroppedTransfer) {
  Plan plan = ring_gather();
  exchange(plan, 1, 3).sends.clear();
  EXPECT_THAT(fault(plan), Mentions("deadlock", "rank 2", "rank 1, which has nothing left"));
  exchange(plan, 2, 3).receives.clear();
  EXPECT_THAT(fault(plan), Mentions("rank 2", "element 12 of x", "does not get its value"));
}

TEST(Verifier, RejectsADoubledTransfer) {
  Plan plan = ring_gather();
  exchange(plan, 1, 3).sends.push_back(exchange(plan, 1, 3).sends[0]);
  EXPECT_THAT(fault(plan), Mentions("deadlock", "rank 1"));
  exchange(plan, 2, 3).receives.push_back(exchange(plan, 2, 3).receives[0]);
  EXPECT_THAT(fault(plan), Mentions("rank 2", "while another of its transfers uses them"));
  plan = ring_gather();
  for (Program& program : plan.programs) program.ops().push_back(program.ops().back());
  EXPECT_THAT(fault(plan), Mentions("receives the same part of x twice"));
}

TEST(Verifier, RejectsAResizedTransfer) {
  Plan plan = ring_gather();
  exchange(plan, 1, 3).sends[0].bytes -= 4;
  EXPECT_THAT(fault(plan), Mentions("12", "16", "rank 1", "rank 2"));
  exchange(plan, 2, 3).receives[0].bytes -= 4;
  EXPECT_THAT(fault(plan), Mentions("rank 2", "element 15 of x"));
  exchange(plan, 2, 3).receives[0].bytes += 8;
  EXPECT_THAT(fault(plan), Mentions("bytes 48 to 68 of out, which has 64"));
}

TEST(Verifier, RejectsReorderedTransfers) {
  Plan plan = ring_gather();
  std::swap(exchange(plan, 0, 2).receives, exchange(plan, 0, 3).receives);
  EXPECT_NE(fault(plan), "(none)");
  plan = ring_gather();
  for (Program& program : plan.programs) std::swap(program.ops()[2], program.ops()[3]);
  EXPECT_THAT(fault(plan), Mentions("does not get its value"));
}

TEST(Verifier, RejectsATermAddedTwiceOrNever) {
  Plan plan = sum_of_terms();
  plan.programs[3].ops().push_back(plan.programs[3].ops().back());
  EXPECT_THAT(fault(plan), Mentions("rank 3", "exactly once"));
  plan.programs[3].ops().resize(6);
  EXPECT_THAT(fault(plan), Mentions("rank 3", "exactly once"));
}

TEST(Verifier, RejectsASumThatOnlyTheFirstStepGetsRight) {
  Plan plan = sum_of_terms();
  plan.programs[0].ops()[0] = floats({kIn}, {kOut}, 16, Reduction::kSum);
  EXPECT_THAT(fault(plan), Mentions("rank 0", "does not get its value"));
}

TEST(Verifier, RejectsARaceUntilAWaitOrdersIt) {
  Plan plan = ring_gather();
  plan.programs[2].ops()[0].stream = 1;
  EXPECT_THAT(fault(plan), Mentions("rank 2", "races for bytes 32 to 48 of out"));
  plan.programs[2].ops()[1].waits = {0};
  EXPECT_EQ(fault(plan), "(none)");
}

TEST(Verifier, RejectsAReadOfUnwrittenMemory) {
  Plan plan = sum_of_terms();
  std::swap(plan.programs[1].ops()[1], plan.programs[1].ops()[2]);
  EXPECT_THAT(fault(plan), Mentions("rank 1", "scratch before they are written"));
}

TEST(Verifier, RejectsMembersThatDisagree) {
  Plan plan = four_ranks(true);
  const Collective sum{CollectiveKind::kAllReduce, 0, {kIn}, {kOut}, 16, DType::kFloat32};
  for (Program& program : plan.programs) program.ops() = {{sum}};
  EXPECT_TRUE(verify(plan).values_proved);
  std::get<Collective>(plan.programs[1].ops()[0].action).reduction = Reduction::kMax;
  EXPECT_THAT(fault(plan), Mentions("disagrees with rank 1"));
}

// NCCL hangs on this even though the two collectives are on streams of their own.
TEST(Verifier, EnforcesOneIssueOrderAcrossCommunicators) {
  Plan plan{.programs = {{}, {}}, .program_of_rank = {0, 1}, .groups = {{"a", {{0, 1}}}, {"b", {{1, 0}}}}};
  const Op on_a{Collective{.group = 0}, 1};
  const Op on_b{Collective{.group = 1}, 2};
  plan.programs[0].ops() = plan.programs[1].ops() = {on_a, on_b};
  EXPECT_EQ(fault(plan), "(none)");
  plan.programs[1].ops() = {on_b, on_a};
  EXPECT_THAT(fault(plan), Mentions("deadlock", "rank 0", "rank 1"));
}

Op random_communication(Random& random) {
  const GroupId group = random.between(0, 1);
  if (random.chance(0.3)) return {Collective{.group = group}};
  const int offset = random.between(1, 2);
  Exchange exchange{group, {{offset, {}, 1}}, {{-offset, {}, 1}}, true};
  if (random.chance(0.1)) exchange = {group, {{random.between(0, 1), {}, 1}}, {{random.between(0, 1), {}, 1}}};
  return {exchange};
}

TEST(Verifier, GivesSharedProgramsTheVerdictOfSeparateOnes) {
  std::set<bool> verdicts;
  for_all(1000, [&](Random& random) {
    Plan shared{.programs = {{}},
                .groups = {{"rows", {{0, 1, 2, 3}, {4, 5, 6, 7}}}, {"columns", {{0, 4}, {1, 5}, {2, 6}, {3, 7}}}}};
    for (int i = 0; i < 3; ++i) shared.programs[0].ops().push_back(random_communication(random));
    shared.programs.push_back(shared.programs[0]);
    shared.programs[1].ops()[random.between(0, 2)] = random_communication(random);
    const int pattern = random.pick(std::vector{0xF0, 0xAA, 0xCC, 0x88, 0x80});
    Plan separate{.groups = shared.groups};
    for (Rank rank = 0; rank < 8; ++rank) {
      shared.program_of_rank.push_back(pattern >> rank & 1);
      separate.programs.push_back(shared.program_of(rank));
      separate.program_of_rank.push_back(rank);
    }
    EXPECT_EQ(find_fault(shared).has_value(), find_fault(separate).has_value()) << fault(shared) << fault(separate);
    verdicts.insert(find_fault(shared).has_value());
  });
  EXPECT_EQ(verdicts.size(), 2);
}

TEST(Verifier, FindsOverlapAsListingEveryByteDoes) {
  for_all(3000, [](Random& random) {
    std::array<verification::Span, 2> spans;
    std::array<std::set<std::int64_t>, 2> bytes;
    for (int side = 0; side < 2; ++side) {
      auto& span = spans[side];
      span = {0,
              random.between(0, 30),
              random.between(1, 3),
              {{random.between(1, 3), random.between(12, 30)}, {random.between(1, 3), random.between(1, 12)}}};
      for (int i = 0; i < span.axes[0].count * span.axes[1].count * span.run; ++i) {
        const std::int64_t row = i / span.run;
        bytes[side].insert(span.start + i % span.run + row / span.axes[1].count * span.axes[0].stride +
                           row % span.axes[1].count * span.axes[1].stride);
      }
    }
    const bool shared =
        std::any_of(bytes[0].begin(), bytes[0].end(), [&](auto byte) { return bytes[1].contains(byte); });
    EXPECT_EQ(verification::overlap(spans[0], spans[1]), shared);
  });
}

}  // namespace
}  // namespace meshwright::testing
