#include "model/pipeline/schedule.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/pipeline/lowering.h"
#include "model/pipeline/picture.h"
#include "model/pipeline/planned_schedule.h"
#include "model/pipeline/schedule_csv.h"
#include "model/plan/memory.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright {
namespace {

using ::testing::HasSubstr;

Planned planned(const std::string& keys) {
  return plan_on_cluster(parse_document("{kind: pipeline, " + keys + "}", {}));
}

Value simulated(const std::string& keys) {
  const Planned result = planned(keys);
  return to_value(predict(result.plan, result.cluster));
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

/// One program a rank, in which every message has a tensor of its own that its action writes or reads.
Plan lowered(const Schedule& schedule, const std::vector<StageEdge>& edges, TransferMode mode,
             const ActionTimes& times) {
  Plan plan;
  for (Rank rank = 0; rank < schedule.ranks(); ++rank) plan.program_of_rank.push_back(rank);
  PipelineEmitter emitter(plan, {plan.program_of_rank}, mode, 1);
  const std::vector<RankOrder> orders = lower_schedule(schedule, edges, mode, times);
  for (Rank rank = 0; rank < schedule.ranks(); ++rank) {
    Program& program = plan.programs.emplace_back();
    std::vector<Kernel> kernels(schedule.rows[rank].size(), {.name = "action", .work = {.seconds = 1e-3}});
    std::map<const Message*, StageWork::Payload> payloads;
    for (const std::vector<Message>& gap : orders[rank].gaps) {
      for (const Message& message : gap) {
        // Sizes differ, so that a send that meets the wrong receive is a fault.
        const std::int64_t bytes =
            1 + message.gradient + 2 * (message.edge * schedule.microbatches + message.microbatch);
        const Address at{program.add_buffer({"message", bytes})};
        payloads[&message] = {at, bytes};
        kernels[message.action].operands.push_back(
            {at, bytes, DType::kUInt8, message.sending ? Access::kWrite : Access::kRead});
      }
    }
    std::size_t next = 0;
    const auto compute = [&](const Action&, const std::vector<OpIndex>& arrivals) {
      program.ops().push_back({.action = kernels[next++], .waits = arrivals});
      return static_cast<OpIndex>(program.ops().size()) - 1;
    };
    emitter.emit(schedule.rows[rank], rank, orders[rank],
                 {compute, [&](const Message& message) { return payloads.at(&message); }}, program.ops());
  }
  return plan;
}

TEST(Schedule, EverySmallCountVerifiesOrIsRefusedWithTheReason) {
  const std::map<std::string, int> fixed_chunks = {
      {"1f1b", 1}, {"zb-h1", 1}, {"zb-h2", 1}, {"zb-v", 2}, {"dualpipev", 2}};
  for (const std::string& name : schedule_names()) {
    for (int ranks = 1; ranks <= 5; ++ranks) {
      for (int chunks = 1; chunks <= 3; ++chunks) {
        for (int microbatches = 1; microbatches <= 11; ++microbatches) {
          const std::string keys =
              fmt::format("schedule: {}, stages: {}, chunks: {}, microbatches: {}", name, ranks, chunks, microbatches);
          SCOPED_TRACE(keys);
          if (fixed_chunks.contains(name) && fixed_chunks.at(name) != chunks) {
            ASSERT_THAT(refusal([&] { planned(keys); }), HasSubstr(fmt::format("a rank, not {}", chunks)));
            continue;
          }
          const Plan plan = planned(keys).plan;
          ASSERT_EQ(find_fault(plan), std::nullopt);
          // The reader of CSVs accepts only a table with every action once.
          const Schedule schedule = make_schedule({name, ranks, microbatches, chunks});
          const Schedule read = parse_schedule_csv(format_schedule_csv(schedule_of_plan(plan).schedule), "s.csv");
          ASSERT_EQ(read.rows, schedule.rows);
          ASSERT_EQ(read.rank_of_stage, schedule.rank_of_stage);
          ASSERT_EQ(read.microbatches, microbatches);
          ASSERT_EQ(read.stages(), ranks * chunks);
        }
      }
    }
  }
}

ActionTimes random_times(testing::Random& random) {
  const auto seconds = [&] { return random.chance(0.2) ? 0 : 3 * random.unit(); };
  return {seconds(), seconds(), seconds(), seconds()};
}

/// Any order in which one processor could run the actions, dealt out to ranks at random.
Schedule random_schedule(testing::Random& random) {
  Schedule schedule{.microbatches = random.between(1, 5)};
  schedule.rows.resize(random.between(1, 4));
  for (int stage = random.between(schedule.ranks(), 7); stage-- > 0;)
    schedule.rank_of_stage.push_back(stage % schedule.ranks());
  std::shuffle(schedule.rank_of_stage.begin(), schedule.rank_of_stage.end(), random.engine());
  std::vector<Action> ready;
  for (int microbatch = 0; microbatch < schedule.microbatches; ++microbatch)
    ready.push_back({Phase::kForward, 0, microbatch});
  while (!ready.empty()) {
    std::swap(ready.back(), ready[random.between(0, static_cast<int>(ready.size()) - 1)]);
    const auto [phase, stage, microbatch] = ready.back();
    schedule.rows[schedule.rank_of_stage[stage]].push_back(ready.back());
    ready.pop_back();
    const Phase backward = random.chance() ? Phase::kBackward : Phase::kBackwardInput;
    if (phase == Phase::kBackwardInput) ready.push_back({Phase::kBackwardWeight, stage, microbatch});
    if (phase == Phase::kForward) {
      ready.push_back(stage + 1 < schedule.stages() ? Action{phase, stage + 1, microbatch}
                                                    : Action{backward, stage, microbatch});
    } else if (phase != Phase::kBackwardWeight && stage > 0) {
      ready.push_back({backward, stage - 1, microbatch});
    }
  }
  return schedule;
}

TEST(Lowering, AnyScheduleWithAnyEdgesAndTimesVerifies) {
  testing::for_all(400, [](testing::Random& random) {
    const Schedule schedule = random_schedule(random);
    std::vector<StageEdge> edges = chain_edges(schedule.stages());
    for (int to = 1; to < schedule.stages(); ++to) {
      if (random.chance()) edges.push_back({random.between(0, to - 1), to, random.chance()});
    }
    for (const TransferMode mode : {TransferMode::kOverlapped, TransferMode::kBlocking}) {
      EXPECT_EQ(find_fault(lowered(schedule, edges, mode, random_times(random))), std::nullopt);
    }
  });
}

TEST(Lowering, BlockingOneForwardOneBackwardPairsEachSendWithTheNextReceive) {
  const Schedule schedule = make_schedule({"1f1b", 4, 9});
  for (const RankOrder& order : lower_schedule(schedule, chain_edges(4), TransferMode::kBlocking)) {
    for (int gap = 0; gap < std::ssize(order.gaps); ++gap) {
      for (const Message& message : order.gaps[gap]) EXPECT_EQ(message.action, message.sending ? gap - 1 : gap);
    }
  }
}

TEST(Lowering, OverlappedReceivesArePostedAhead) {
  // The last rank's second activation is sent while it runs its first forward.
  const auto orders =
      lower_schedule(make_schedule({"gpipe", 2, 3}), chain_edges(2), TransferMode::kOverlapped, {1, 1, 1, 0.5});
  ASSERT_EQ(orders[1].gaps[0].size(), 2U);
  EXPECT_EQ(orders[1].gaps[0][1].action, 1);
}

TEST(Lowering, ASentTensorOutlivesTheNextAction) {
  const Plan plan = lowered(make_schedule({"gpipe", 2, 2}), chain_edges(2), TransferMode::kOverlapped, {});
  const std::vector<Op>& ops = plan.programs[0].ops();
  // Forward, send, forward: the second must not take the memory that is being sent.
  const BufferId sent = std::get<Exchange>(ops[1].action).sends[0].at.buffer;
  const std::vector<Allocation> lives = allocations(plan.programs[0]);
  EXPECT_GT(std::find_if(lives.begin(), lives.end(), [&](const Allocation& life) { return life.buffer == sent; })->last,
            2);
}

TEST(Bubble, MatchesTheClosedForms) {
  constexpr double kF = 10, kI = 12, kW = 4;
  for (const int ranks : {2, 3, 4, 6}) {
    const double p = ranks;
    const int microbatches = 4 * ranks;
    const std::vector<std::tuple<std::string, double, double>> idle_and_peak = {
        {"gpipe", (p - 1) * (kF + kI + kW), microbatches},
        {"1f1b", (p - 1) * (kF + kI + kW), p},
        {"interleaved", (p - 1) * (kF + kI + kW) / 2, p + (p - 1) / 2},
        {"interleaved, chunks: 4", (p - 1) * (kF + kI + kW) / 4, p + (p - 1) / 4},
        {"zb-h1", (p - 1) * (kF + kI - kW), p},
        {"zb-h2", (p - 1) * (kF + kI - 2 * kW), 2 * p - 1},
        {"auto", (p - 1) * (kF + kI - kW), p}};
    for (const auto& [name, idle, peak] : idle_and_peak) {
      const Value result =
          simulated(fmt::format("schedule: {}, stages: {}, microbatches: {}, times: {{forward: {}ms, backward_input: "
                                "{}ms, backward_weight: {}ms}}",
                                name, ranks, microbatches, kF, kI, kW));
      EXPECT_NEAR(result["bubble"].number(), idle / (idle + microbatches * (kF + kI + kW)), 1e-6) << name << ranks;
      EXPECT_EQ(result["peak_activations"].number(), peak) << name << ranks;
    }
    const std::string counts = fmt::format("stages: {}, microbatches: {}, schedule: ", ranks, microbatches);
    const Value zero_bubble = simulated(counts + "zb-v");
    EXPECT_NEAR(zero_bubble["bubble"].number(), 0, 1e-6);
    EXPECT_EQ(zero_bubble["peak_activations"].number(), p);
    const Value dual = simulated(counts + "dualpipev");
    EXPECT_NEAR(dual["time_s"].number(), 1e-3 * (3 * microbatches + (p - 1) / 2), 1e-8);
    EXPECT_EQ(dual["peak_activations"].number(), p + 0.5);
  }
}

// Qi et al., "Zero Bubble Pipeline Parallelism" (arXiv 2401.10241), Table 5: the 1.5B model with 32 microbatches.
TEST(Bubble, MatchesTheZeroBubblePaper) {
  const auto bubble = [](const std::string& schedule) {
    return simulated(
               "stages: 8, microbatches: 32, times: {forward: 18.513ms, backward_input: 18.086ms, "
               "backward_weight: 9.331ms, transfer: 0.626ms}, schedule: " +
               schedule)["bubble"]
        .number();
  };
  EXPECT_NEAR(bubble("1f1b"), 0.1985, 5e-5);
  EXPECT_NEAR(bubble("zb-h1"), 0.1242, 5e-5);
  EXPECT_LE(bubble("auto, max_activations: 16"), 0.0039);
}

TEST(Bubble, GrowsWithSlowerLinks) {
  const auto time = [](const std::string& rate) {
    return simulated("stages: 2, microbatches: 1, activation_bytes: 1GB, cluster: {preset: ideal, nic: {bandwidth: " +
                     rate + "}}")["time_s"]
        .number();
  };
  EXPECT_NEAR(time("10GB/s"), 6e-3 + 2 * 0.1, 1e-4);
  EXPECT_NEAR(time("100GB/s"), 6e-3 + 2 * 0.01, 1e-4);
}

TEST(Schedule, AutoKeepsToAnyLimit) {
  testing::for_all(500, [](testing::Random& random) {
    const ScheduleRequest request{"auto",
                                  random.between(1, 7),
                                  random.between(1, 20),
                                  random.between(1, 4),
                                  random.between(4, 50) / 4.0,
                                  random_times(random)};
    const Schedule schedule = parse_schedule_csv(format_schedule_csv(make_schedule(request)), "auto.csv");
    EXPECT_EQ(schedule.microbatches, request.microbatches);
    EXPECT_THAT(peak_activations(schedule), ::testing::Each(::testing::Le(request.max_activations.value_or(0))));
  });
}

TEST(Schedule, AutoIdlesNoMoreThanAFixedScheduleThatHoldsAsMuch) {
  testing::for_all(300, [](testing::Random& random) {
    const std::vector<std::string> fixed = {"1f1b", "interleaved", "zb-h1", "zb-h2", "zb-v", "dualpipev"};
    ScheduleRequest request{random.pick(fixed), random.between(1, 6), random.between(1, 20)};
    request.times = {1 + random.unit(), 1 + random.unit(), 0.2 + random.unit(), 0.3 * random.unit()};
    const auto longest_span = [&](const Schedule& schedule) {
      Ticks span = 0;
      for (const auto& row : time_schedule(schedule, request.times))
        span = std::max(span, row.back().end - row.front().start);
      return span;
    };
    const Schedule rival = make_schedule(request);
    const std::vector<double> peaks = peak_activations(rival);
    request.name = "auto";
    request.chunks = rival.stages() / rival.ranks();
    request.max_activations = *std::max_element(peaks.begin(), peaks.end());
    EXPECT_LE(longest_span(make_schedule(request)), longest_span(rival)) << rival.name;
  });
}

TEST(Csv, ReadsFilesAsPeopleSaveThem) {
  const std::string clean = "0F0,0F1,0I0,0W0,0B1\n1F0,1B0,1F1,1B1\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : clean) utf16 += {letter, '\0'};
  const std::string lowered =
      "0UNSHARD,0F0,0SEND_F0,(0F1;0I0)OVERLAP_F_B,0W0,0WAIT_SEND_F0,0RECV_B1,0B1,0REDUCE_GRAD\n"
      "1RECV_F0,1F0,1B0,1F1,1B1,1RESHARD\n";
  const testing::TemporaryFolder folder;
  for (const std::string& text : std::vector<std::string>{
           "Our schedule, 2 ranks\nrank,0,1,2\nrank 0,0F0,0F1,0I0,0W0,0B1\n1,1F0,1B0,1F1,1B1\n",
           "```csv\n" + clean + "```\n", clean, utf16, "\xef\xbb\xbf" + clean, "0F0,0F1,0I0,0W0,0B1\r\n1F0,1B0,1F1,1B1",
           "\n 0f0 , 0f1,,0i0,0w0,0b1,\n\n,1F0,1B0,1F1,1B1,,\n,,,\n",
           "sep=;\n\"0F0\";\"0F1\";0I0;0W0;0B1\n1F0\t1B0\t1F1\t1B1\n", "0F0,0F1,0B0,0W0,0BW1\n1F0,1BW0,1F1,1BW1\n",
           lowered}) {
    folder.write("s.csv", text);
    EXPECT_EQ(format_schedule_csv(schedule_of_plan(planned("schedule: " + folder.path() + "/s.csv").plan).schedule),
              clean);
  }
}

TEST(Csv, RefusalsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "s.csv: has no actions"},
      {"0F0,0B0\n\n1F0,1X0", "s.csv:3: cell 2: '1X0' is not an action"},
      {"0F0,0B0\nF0,B0", "s.csv:2: cell 2: 'B0' is not an action"},
      {"0F0,0F0,0B0", "s.csv:1: 0F0 repeats"},
      {"0F0,0I0", "0W0 is missing"},
      {"0F1,0B1", "0F0 is missing"},
      {"0F0\n0B0", "stage 0 is also on line 1"},
      {"0F0,0B0\n2F0,2B0", "no line has stage 1"},
      {"99999F99999", "limit"},
      {"0B0,0F0", "0B0 on rank 0 needs 0F0, which rank 0 runs after 0B0"},
      {"0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1",
       "cycle: 0B0 on rank 0 needs 1B0, which rank 1 runs after 1F1; 1F1 on rank 1 needs 0F1, which rank 0 runs after "
       "0B0"}};
  for (const auto& entry : cases)
    EXPECT_THAT(refusal([&] { parse_schedule_csv(entry.first, "s.csv"); }), HasSubstr(entry.second));
}

TEST(PipelineJob, RefusalsNameTheKeyAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"schedule: zb-h3", "did you mean"},
      {"schedule: absent.csv", "there is no file"},
      {"schedule: auto, max_activations: 0.5", "max_activations"},
      {"chunks: 100000", "the limit is 250,000"},
      {"times: {forward: 0}", "no action takes any time"},
      {"times: {forward: 1e12}", "bare numbers are seconds"},
      {"times: {transfer: 1ms}, activation_bytes: 1MiB", "either"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(refusal([&] { planned("stages: 4, microbatches: 8, " + entry.first); }), HasSubstr(entry.second));
  }
}

TEST(Picture, WrapsWithinTheWidthWithoutBreakingALabel) {
  const Schedule schedule = make_schedule({"zb-v", 3, 12});
  for (int columns = 80; columns <= 200; ++columns) {
    const std::string picture = draw_schedule(schedule, time_schedule(schedule), columns);
    EXPECT_THAT(picture, ::testing::Not(::testing::ContainsRegex("rank [0-9]  [0-9]")));
    for (const std::string_view line : split(picture, '\n')) EXPECT_LE(std::ssize(line) + 2, columns);
  }
}

TEST(Picture, ShowsEachActionWhenTheSimulatorRunsIt) {
  const Planned result = planned("stages: 2, microbatches: 2");
  const PlannedSchedule schedule = schedule_of_plan(result.plan);
  const Timetable timed = traced_timetable(schedule, simulate(result.plan, result.cluster).trace);
  EXPECT_THAT(draw_schedule(schedule.schedule, timed), HasSubstr("  rank 0  F0 F1 ......B0    ...B1    \n"
                                                                 "  rank 1  ...F0 B0    F1 B1    ......\n"));
}

}  // namespace
}  // namespace meshwright
