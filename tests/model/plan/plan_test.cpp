#include "model/base/document.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"
#include "model/plan/serialize.h"
#include "model/plan/text.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

std::vector<Op> random_ops(Random& random, const Program& program, const std::vector<BufferId>& buffers) {
  std::vector<Op> ops(random.between(1, 6));
  const auto address = [&] { return Address{random.pick(buffers)}; };
  for (int index = 0; index < std::ssize(ops); ++index) {
    Op& op = ops[index];
    const int kind = random.between(0, 3);
    if (kind == 0) op.action = Copy{.moves = {{{}, address(), 1, {{2, 0, 1}}}}, .fill = 0.25};
    if (kind == 1) op.action = Kernel{"work", {{address(), 1}}, {{7}}, {1e-5}, {.flops = 1e9}};
    if (kind == 2) op.action = Collective{CollectiveKind::kAllGather, 0, address(), address(), 2};
    if (kind == 3) op.action = Exchange{0, {{1, address(), 3}}, {{-1, address(), 3}}, true};
    if (!program.routines.empty() && random.chance(0.4)) {
      op.action = Call{random.between(0, static_cast<int>(program.routines.size()) - 1), {address()}};
    }
    op.stream = random.between(0, 2);
    if (index > 0 && random.chance()) op.waits = {random.between(0, index - 1)};
    op.label.microbatch = random.between(-1, 3);
  }
  return ops;
}

Plan random_plan(Random& random) {
  Program program;
  const auto buffer = [&](Lifetime lifetime) {
    return program.add_buffer(
        {"b", lifetime == Lifetime::kArgument ? 0 : random.between(4, 1000), BufferKind::kActivation, lifetime});
  };
  for (int i = 0; i < 3; ++i) {
    const std::vector own{buffer(Lifetime::kArgument), buffer(Lifetime::kLocal), buffer(Lifetime::kLocal)};
    program.routines.push_back({"routine", {own[0]}, random_ops(random, program, own)});
  }
  const std::vector shared{buffer(Lifetime::kPersistent), buffer(Lifetime::kTransient), buffer(Lifetime::kTransient)};
  program.ops() = random_ops(random, program, shared);
  return {.kind = "test",
          .job = Value::map({{"name", "a \"job\""}}),
          .programs = {program},
          .program_of_rank = {0, 0},
          .groups = {{"pair", {{0, 1}}}}};
}

TEST(Plan, SavedFormReadsBackTheSame) {
  for_all(200, [](Random& random) {
    const Plan plan = random_plan(random);
    const std::string json = plan_to_json(plan);
    EXPECT_TRUE(looks_like_saved_plan(json));
    const Plan read = plan_from_json(json, {});
    EXPECT_EQ(plan_text(read), plan_text(plan));
    EXPECT_EQ(plan_to_json(read), json);
    EXPECT_EQ(plan_hash(read), plan_hash(plan));
  });
}

TEST(Plan, SurvivesAnotherProgramsIndenting) {
  Random random(1);
  const Plan plan = random_plan(random);
  const std::string indented = to_json(parse_json(plan_to_json(plan), {}), true);
  EXPECT_EQ(plan_hash(plan_from_json(indented, {})), plan_hash(plan));
}

TEST(Plan, HashCoversTheOpsAndNotTheJobsSpelling) {
  Random random(2);
  Plan plan = random_plan(random);
  const std::string hash = plan_hash(plan);
  plan.job.set("name", "another");
  EXPECT_EQ(plan_hash(plan), hash);
  ++plan.programs[0].ops()[0].stream;
  EXPECT_NE(plan_hash(plan), hash);
}

TEST(Plan, FormatOneKeepsWhatItsFactsSaidAndHashesIt) {
  const auto read = [](const std::string& facts) {
    return plan_from_json(R"({"meshwright_plan":1,"facts":{"model":"m","layout":{"parallel":{"pp":1}})" + facts +
                              R"(},"program_of_rank":[0,1],"programs":[{},{}]})",
                          {.name = "p.json"});
  };
  const Plan plan = read(R"(,"first_step":7,"overhead_bytes":5,"timed_only":"why")");
  EXPECT_EQ(plan.stepping.first_step, 7);
  EXPECT_EQ(plan.memory, (MemoryProfile{.overhead_bytes = 5, .programs_per_stage = 2}));
  EXPECT_EQ(plan.timed_only, "why");
  EXPECT_EQ(plan.description.value().keys(), (std::vector<std::string>{"model", "layout"}));
  EXPECT_EQ(plan_hash(plan_from_json(plan_to_json(plan), {})), plan_hash(plan));
  for (const char* facts : {R"(,"first_step":7)", R"(,"overhead_bytes":5)", R"(,"fragmentation":0.1)"})
    EXPECT_NE(plan_hash(read(facts)), plan_hash(read(""))) << facts;
}

TEST(Plan, FromANewerVersionIsRefused) {
  EXPECT_THAT(error_of([] { plan_from_json(R"({"meshwright_plan": 99})", {.name = "p.json"}); }),
              Mentions("p.json", "99"));
}

TEST(Plan, DamagedFilesGiveAnErrorOrAVerdict) {
  int refused = 0;
  for_all(1000, [&](Random& random) {
    std::string json = plan_to_json(random_plan(random));
    const auto digit = json.find_first_of("0123456789", random.between(0, static_cast<int>(json.size()) - 1));
    json.insert(std::min(digit, json.size()), random.pick(std::vector{"-", "9", "99999999999", "[", "1e300"}));
    refused += error_of([&] { find_fault(plan_from_json(json, {.name = "p.json"})); }).starts_with("p.json");
  });
  EXPECT_GT(refused, 400);
}

TEST(Plan, PeakMemoryIsTheMostOfAnyMoment) {
  for_all(300, [](Random& random) {
    const Program program = random_plan(random).programs[0];
    std::vector<std::int64_t> live(executed_length(program));
    for (const Allocation& allocation : allocations(program)) {
      for (OpIndex op = allocation.first; op <= allocation.last; ++op)
        live[op] += program.buffers[allocation.buffer].bytes;
    }
    const std::int64_t persistent = program.buffers[program.buffers.size() - 3].bytes;
    EXPECT_EQ(peak_memory(program).total(), persistent + *std::max_element(live.begin(), live.end()));
    // Expanding the calls can only shorten lives: an argument is held for the whole of its call.
    EXPECT_LE(peak_memory(flatten(program)).total(), peak_memory(program).total());
  });
}

TEST(Plan, CollectivesAreChargedAsARingDeliversThem) {
  const auto delivered = [](CollectiveKind kind, int position) {
    return received_bytes(Collective{.kind = kind, .count = 100, .dtype = DType::kFloat32}, 4, position);
  };
  EXPECT_EQ(delivered(CollectiveKind::kAllReduce, 1), 600);
  EXPECT_EQ(delivered(CollectiveKind::kAllGather, 1), 300);
  EXPECT_EQ(delivered(CollectiveKind::kReduceScatter, 1), 300);
  EXPECT_EQ(delivered(CollectiveKind::kBroadcast, 0), 0);
  EXPECT_EQ(delivered(CollectiveKind::kBroadcast, 1), 400);
}

}  // namespace
}  // namespace meshwright::testing
