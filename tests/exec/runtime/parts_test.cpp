#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "exec/launch/launcher.h"
#include "exec/launch/message.h"
#include "exec/runtime/interpreter/arena.h"
#include "exec/runtime/values/made_up.h"
#include "exec/runtime/values/pieces.h"
#include "model/base/error.h"
#include "model/plan/memory.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

Program random_program(Random& random) {
  Program program;
  for (int i = random.between(1, 60); i > 0; --i) {
    program.add_buffer({.bytes = random.between(1, 5000),
                        .lifetime = random.chance(0.1) ? Lifetime::kPersistent : Lifetime::kTransient});
  }
  const int buffers = static_cast<int>(program.buffers.size()), length = random.between(1, 200);
  for (int index = 0; index < length; ++index) {
    const auto nearby = [&] { return std::min(buffers - 1, index * buffers / length + random.between(0, 4)); };
    Op op{Mark{{nearby(), nearby()}}, random.between(0, 2)};
    if (index > 0 && random.chance(0.2)) op.waits.push_back(random.between(0, index - 1));
    program.ops().push_back(op);
  }
  return program;
}

std::vector<std::set<OpIndex>> ancestors_of(const std::vector<Op>& ops) {
  std::vector<std::set<OpIndex>> ancestors(ops.size());
  for (OpIndex op = 0; op < std::ssize(ops); ++op) {
    for (OpIndex earlier = op - 1; earlier >= 0; --earlier) {
      const bool direct =
          ops[earlier].stream == ops[op].stream || std::count(ops[op].waits.begin(), ops[op].waits.end(), earlier) > 0;
      if (direct && ancestors[op].insert(earlier).second)
        ancestors[op].insert(ancestors[earlier].begin(), ancestors[earlier].end());
    }
  }
  return ancestors;
}

TEST(Arena, UsesOfBuffersThatShareMemoryAreOrdered) {
  int shared = 0;
  for_all(25, [&](Random& random) {
    Program program = random_program(random);
    const Arena arena = lay_out(program);
    const std::vector<std::int64_t>& at = arena.offsets[static_cast<int>(Section::kStep)];
    const std::vector<Op>& ops = program.ops();
    const auto ancestors = ancestors_of(ops);
    EXPECT_GE(arena.bytes[0], peak_memory(program).total());
    std::set<BufferId> finished;
    for (OpIndex second = 0; second < std::ssize(ops); ++second) {
      for (OpIndex first = 0; first <= second; ++first) {
        for (const BufferId a : std::get<Mark>(ops[first].action).keeps) {
          for (const BufferId b : std::get<Mark>(ops[second].action).keeps) {
            if (a == b || at[a] >= at[b] + program.buffers[b].bytes || at[b] >= at[a] + program.buffers[a].bytes)
              continue;
            ++shared;
            finished.insert(a);
            ASSERT_TRUE(ancestors[second].contains(first)) << "ops " << first << " and " << second;
            ASSERT_NE(program.buffers[a].lifetime, Lifetime::kPersistent);
            ASSERT_FALSE(finished.contains(b)) << "buffer " << b << " is used after another took its memory";
          }
        }
      }
    }
  });
  EXPECT_GT(shared, 1000);
}

std::vector<std::int64_t> indices_of(const Shape& shape, const Region& region) {
  std::vector<std::int64_t> indices;
  for_each_run(shape, region, [&](Interval run) {
    for (std::int64_t i = run.start; i < run.end(); ++i) indices.push_back(i);
  });
  return indices;
}

TEST(Pieces, CoverAFlatRangeOfARegionInOrder) {
  for_all(300, [](Random& random) {
    Shape shape(random.between(0, 4));
    Region region;
    std::vector<std::int64_t> expected = {0};
    for (std::int64_t& size : shape) {
      size = random.between(1, 6);
      const std::int64_t cut = random.between(0, static_cast<int>(size) - 1);
      region.push_back(random.chance() ? std::vector<Interval>{{0, size}}
                                       : std::vector<Interval>{{cut, size - cut}, {0, cut / 2}});
      std::vector<std::int64_t> longer;
      for (const std::int64_t outer : expected) {
        for (const Interval& interval : region.back()) {
          for (std::int64_t i = interval.start; i < interval.end(); ++i) longer.push_back(outer * size + i);
        }
      }
      expected = longer;
    }
    ASSERT_EQ(indices_of(shape, region), expected);
    const int first = random.between(0, static_cast<int>(expected.size())),
              end = random.between(first, static_cast<int>(expected.size()));
    const int most = random.between(1, 40);
    std::vector<std::int64_t> covered;
    for_each_piece(region, {first, end - first}, most, [&](const Region& piece, std::int64_t place) {
      EXPECT_EQ(place, first + std::ssize(covered));
      EXPECT_LE(elements(local_shape(piece)), most);
      for (const std::int64_t index : indices_of(shape, piece)) covered.push_back(index);
    });
    EXPECT_EQ(covered, std::vector(expected.begin() + first, expected.begin() + end));
  });
}

TEST(MadeUpValues, NormalValuesHaveTheDeviationAsked) {
  const Tensor tensor{.name = "w", .fill = Tensor::Fill::kNormal, .parameter = 0.02};
  const Binding binding;
  std::vector<double> values(100'000);
  MadeUpValues(tensor, binding, 24).generate({0, std::ssize(values)}, 0, values.data());
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / 1e5, 0, 3e-4);
  EXPECT_NEAR(std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 1e5), 0.02, 3e-4);
}

TEST(MadeUpValues, EveryTermOfASumMattersSomewhereAndTheSumStaysExact) {
  const Tensor tensor{.name = "t"};
  const Binding binding{.terms = 100};
  const MadeUpValues values(tensor, binding, MadeUpValues::exact_bits(DType::kFloat8E5M2));
  std::vector<double> term(2000), sum(2000), whole(2000);
  for (int index = 0; index < binding.terms; ++index) {
    values.generate({0, 2000}, index, term.data());
    EXPECT_THAT(term, ::testing::Contains(1));
    std::transform(sum.begin(), sum.end(), term.begin(), sum.begin(), std::plus());
  }
  values.generate({0, 2000}, MadeUpValues::kAllTerms, whole.data());
  EXPECT_EQ(sum, whole);
  EXPECT_LE(*std::max_element(sum.begin(), sum.end()), 8);
}

TEST(Messages, ArriveWholeOrNotAtAll) {
  const Value body = Value::map({{"bytes", std::string("\0\xff", 2)},
                                 {"list", Value::list(std::vector{1.5, HUGE_VAL})},
                                 {"no", false},
                                 {"none", {}}});
  const std::string frame = encode({RankMessage::Kind::kReply, body});
  for (std::size_t length = 0; length < frame.size(); ++length) {
    std::string_view part(frame.data(), length);
    EXPECT_FALSE(take_message(part));
  }
  std::string_view whole = frame;
  EXPECT_EQ(take_message(whole).value_or(RankMessage()).body, body);
  EXPECT_TRUE(whole.empty());
}

using Variables = std::map<std::string, std::string>;

std::string launch_under(Variables variables, const std::string& meet = "") {
  const auto launch = read_launch([&](const char* name) { return variables[name]; }, meet);
  if (!launch) return "none";
  const MeetingPoint& point = launch->meeting;
  return fmt::format("{} {}/{} device {} at {}", launch->launcher, launch->rank, launch->ranks,
                     launch->device.value_or(-1),
                     point.endpoint     ? name_of(*point.endpoint)
                     : launch->one_host ? "this host"
                                        : point.folder);
}

TEST(Launchers, AreReadFromTheirVariables) {
  Variables slurm = {{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}, {"SLURM_LOCALID", "0"}, {"SLURM_JOB_ID", "7"}};
  EXPECT_EQ(launch_under(slurm), "none") << "a batch script is no task";
  slurm.insert({{"SLURM_STEP_ID", "3"}, {"SLURM_STEP_NODELIST", "gpu[07-09,12],big1"}});
  EXPECT_EQ(launch_under(slurm), "srun 1/2 device 0 at gpu07:20710");
  EXPECT_EQ(launch_under(slurm, "[::1]:99"), "srun 1/2 device 0 at [::1]:99");

  Variables torchrun = slurm;
  torchrun.insert(
      {{"RANK", "9"}, {"WORLD_SIZE", "16"}, {"LOCAL_RANK", "1"}, {"MASTER_ADDR", "gpu07"}, {"MASTER_PORT", "29500"}});
  EXPECT_EQ(launch_under(torchrun), "torchrun 9/16 device 1 at gpu07:29500");
  torchrun["TORCHELASTIC_USE_AGENT_STORE"] = "True";
  EXPECT_EQ(launch_under(torchrun), "torchrun 9/16 device 1 at gpu07:29501");
  torchrun["LOCAL_WORLD_SIZE"] = "16";
  EXPECT_EQ(launch_under(torchrun), "torchrun 9/16 device 1 at this host");

  EXPECT_EQ(launch_under({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "4"}}), "mpirun 2/4 device -1 at .");
  EXPECT_EQ(launch_under({{"PADDLE_TRAINER_ID", "1"},
                          {"PADDLE_TRAINERS_NUM", "2"},
                          {"FLAGS_selected_gpus", "5"},
                          {"PADDLE_TRAINER_ENDPOINTS", "a:6070,b:6071"}}),
            "paddle 1/2 device 5 at a:6070");
  EXPECT_EQ(launch_under({{"RANK", "0"}, {"WORLD_SIZE", "1"}}), "none");
  EXPECT_THROW(launch_under({{"RANK", "2"}, {"WORLD_SIZE", "2"}}), InputError);
  EXPECT_THROW(launch_under(slurm, "no/such/folder"), InputError);
  EXPECT_EQ(first_slurm_host("r[1-2]n[003,005]-ib,x"), "r1n003-ib");
}

}  // namespace
}  // namespace meshwright::testing
