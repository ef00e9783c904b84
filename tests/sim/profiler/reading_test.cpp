#include <filesystem>

#include "model/base/files.h"
#include "sim/compare/trace_report.h"
#include "sim/profiler/events.h"
#include "sim/profiler/names.h"
#include "sim/store/store.h"
#include "tests/support/errors.h"
#include "tests/support/profiler_trace.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum Category;

constexpr double kMicro = 1e-6, kExact = 1e-12;

std::string event(std::string_view category, std::string_view name, double start, double duration,
                  std::string_view arguments = "", int thread = 1) {
  return fmt::format(R"({{"ph":"X","cat":"{}","name":"{}","pid":0,"tid":{},"ts":{},"dur":{},"args":{{{}}}}},)",
                     category, name, thread, start, duration, arguments);
}

std::string launched(std::string_view name, double launch, double start, double duration) {
  const std::string correlation = fmt::format(R"("correlation":{})", 1 + launch);
  return event("cuda_runtime", "cudaLaunchKernel", launch, 1, correlation) +
         event("kernel", name, start, duration, correlation);
}

ProfilerTraces parse(const std::string& events) {
  return parse_profiler_trace(R"({"traceEvents":[)" + events + "{}]}", "t.json");
}

TEST(ProfilerTrace, OldAndNewFormatsGiveThePlantedParts) {
  for (const bool old_format : {false, true}) {
    const ProfilerTraces traces =
        parse_profiler_trace(profiler_trace({.load = 70, .old_format = old_format}, 2), "t.json");
    EXPECT_EQ(traces.timeline.world, 4);
    const RankTimeline& rank = traces.timeline.ranks.at(0);
    EXPECT_THAT(rank.ranks, ElementsAre(2));
    EXPECT_EQ(rank.steps.size(), 3);
    const Breakdown parts = break_down(rank);
    for (const auto& [category, time] : {std::pair{kMatmul, 600},
                                         {kAttention, 200},
                                         {kOtherKernel, 100},
                                         {kOptimizer, 50},
                                         {kCommunication, 300},
                                         {kDataLoading, 70},
                                         {kHost, 0}}) {
      EXPECT_NEAR(parts[category], time * kMicro, kExact) << name_of(category);
    }
    EXPECT_EQ(parts.communications.at(0).op, CollectiveOp::kAllReduce);
    EXPECT_NEAR(parts.communications.at(0).bytes, 4 << 24, 1);
  }
}

TEST(ProfilerTrace, ClocksAreAlignedByTheCollectives) {
  const TemporaryFolder folder;
  const MadeUpJob job{.slow_rank = 2, .slowdown = 1.5, .clock_offset_per_rank = 123'456};
  const ProfilerTraces traces = read_profiler_traces({write_profiler_traces(job, folder / "run")});
  EXPECT_THAT(traces.clock_offsets, ElementsAre(0, 123'456'000, 246'912'000, 370'368'000));
  for (const RankTimeline& rank : traces.timeline.ranks) {
    EXPECT_EQ(rank.steps, traces.timeline.ranks[0].steps);
    EXPECT_NEAR(break_down(rank).waiting_s, rank.ranks[0] == 2 ? 0 : 300 * kMicro, kExact);
  }
}

TEST(ProfilerTrace, KernelsThatOutlastTheirStepStayInIt) {
  const ProfilerTraces traces =
      parse(event("user_annotation", "ProfilerStep#1", 0, 10) + launched("gemm", 0, 0, 100) +
            event("user_annotation", "ProfilerStep#2", 10, 10) + launched("gemm", 11, 100, 100) +
            event("user_annotation", "ProfilerStep#3", 20, 1));
  EXPECT_THAT(traces.timeline.ranks[0].steps, ElementsAre(StepSpan{1, 0, 100'000}, StepSpan{2, 100'000, 200'000}));
  EXPECT_THAT(traces.notes, Contains(HasSubstr("1 step")));
}

TEST(ProfilerTrace, AGapIsTheHostsOnlyIfTheLaunchCameLate) {
  const ProfilerTraces traces = parse(launched("a", 0, 0, 10) + launched("b", 2, 13, 10) +
                                      event("cpu_op", "aten::item", 24, 70) + launched("c", 95, 100, 10));
  const Breakdown parts = break_down(traces.timeline.ranks[0]);
  EXPECT_NEAR(parts.idle_s, 3 * kMicro, kExact);
  EXPECT_NEAR(parts[kHost], 77 * kMicro, kExact);
  const TraceReport report = report_on(traces, nullptr);
  EXPECT_TRUE(report.host_bound);
  EXPECT_THAT(report.findings.at(0), HasSubstr("aten::item (100%)"));
  EXPECT_THAT(traces.notes, Contains(HasSubstr("marks no steps")));
}

TEST(ProfilerTrace, ALongGapBeforeAQueuedKernelIsNoKernelsTime) {
  const TraceReport report = report_on(parse(launched("a", 0, 0, 10) + launched("b", 2, 900, 10)), nullptr);
  EXPECT_THAT(report.findings.at(0), Mentions("stalls", "890 µs"));
}

TEST(ProfilerTrace, OnACpuOperatorsAreTheWork) {
  const ProfilerTraces traces = parse(event("user_annotation", "ProfilerStep#0", 0, 100) +
                                      event("user_annotation", "enumerate(DataLoader)#x", 0, 20) +
                                      event("cpu_op", "aten::stack", 5, 10) + event("cpu_op", "aten::linear", 20, 30) +
                                      event("cpu_op", "aten::addmm", 22, 25) + event("cpu_op", "aten::relu", 55, 10) +
                                      event("user_annotation", "gloo:all_reduce", 60, 30,
                                            R"("Input Dims":[[5, 2]],"Input type":["c10::BFloat16"])", 2));
  EXPECT_EQ(traces.timeline.origin, Timeline::Origin::kCpuTrace);
  const Breakdown parts = break_down(traces.timeline.ranks[0]);
  for (const auto& [category, time] :
       {std::pair{kDataLoading, 20}, {kMatmul, 30}, {kOtherKernel, 10}, {kCommunication, 25}, {kHost, 15}})
    EXPECT_NEAR(parts[category], time * kMicro, kExact) << name_of(category);
  EXPECT_EQ(parts.communications.at(0).bytes, 20);
}

TEST(ProfilerTrace, WhatTheProfilerGetsWrongIsRead) {
  const ProfilerTraces traces =
      parse(event("kernel", "say \"hi\" \x01 twice", 1.7e15, 5, R"("bw": inf, "description": , "x": nan)") +
            event("kernel", "b", 1.7e15 + 10, 5) + event("kernel", "lost", 0, 5) + event("kernel", "c", 1.7e15, -1));
  EXPECT_THAT(traces.timeline.ranks[0].names, ElementsAre("say \"hi\"   twice", "b"));
  EXPECT_THAT(traces.notes, Contains(HasSubstr("2 events with impossible times")));
}

TEST(ProfilerTrace, ShortenedListsOfRanksAreFilledIn) {
  const auto members = [](std::string_view ranks, int size) {
    const std::string text =
        R"({"distributedInfo":{"rank":0,"world_size":32},"traceEvents":[)" +
        event("kernel", "nccl", 0, 1,
              fmt::format(R"("Collective name":"x","Process Group Ranks":"{}","Group size":{})", ranks, size)) +
        "{}]}";
    return profiler::read_events(profiler::text_bytes(text), "t").groups.at(0).members;
  };
  EXPECT_THAT(members("[0, 8, ..., 24]", 4), ElementsAre(0, 8, 16, 24));
  EXPECT_THAT(members("[0, 1, 8, 9, 16, ...]", 8), ElementsAre(0, 1, 8, 9, 16, 17, 24, 25));
  EXPECT_EQ(members("[]", 32).size(), 32);
}

TEST(ProfilerTrace, TheWindowMayEndAnywhere) {
  const std::string text = profiler_trace({.steps = 1}, 0);
  const profiler::Events whole = profiler::read_events(profiler::text_bytes(text), "t");
  for_all(5, [&](Random& random) {
    const profiler::ByteSource all = profiler::text_bytes(text);
    const profiler::Events pieces =
        profiler::read_events([&](char* into, std::size_t) { return all(into, random.between(1, 9)); }, "t");
    EXPECT_EQ(pieces.names, whole.names);
    EXPECT_EQ(pieces.groups, whole.groups);
    EXPECT_EQ(pieces.kernels.back().end, whole.kernels.back().end);
  });
}

TEST(ProfilerTrace, CutOffAndForeignFilesAreRefused) {
  const std::string text = profiler_trace({.steps = 1}, 0);
  for (std::size_t length = 1; length < text.size(); length += 37)
    ASSERT_THAT(error_of([&] { parse_profiler_trace(text.substr(0, length), "t.json"); }),
                Mentions("t.json", "cut off"))
        << length;
  EXPECT_THAT(error_of([&] { parse_profiler_trace(text + text, "t"); }), HasSubstr("more follows"));
  EXPECT_THAT(error_of([] { parse_profiler_trace(R"({"a": 1})", "t"); }), HasSubstr("no traceEvents"));
  EXPECT_THAT(error_of([] { parse(event("v8", "compile", 0, 1)); }), HasSubstr("no PyTorch profiler trace"));
  const TemporaryFolder folder;
  EXPECT_THAT(
      error_of([&] {
        read_profiler_traces({folder.write("a.json", text), folder.write("b.json", profiler_trace({.world = 8}, 1))});
      }),
      Mentions("4 ranks", "one of 8"));
}

TEST(ProfilerTrace, GzipIsReadAndChecked) {
  const TemporaryFolder folder;
  const std::string plain = folder.write("a.json", profiler_trace({}, 0));
  ASSERT_EQ(std::system(fmt::format("gzip -k '{}'", plain).c_str()), 0);
  EXPECT_EQ(read_profiler_traces({plain + ".gz"}).timeline, read_profiler_traces({plain}).timeline);
  const std::string zipped = read_file(plain + ".gz");
  EXPECT_THAT(error_of([&] { read_profiler_traces({folder.write("b.json.gz", zipped.substr(0, zipped.size() - 3))}); }),
              HasSubstr("cut off"));
}

TEST(ProfilerTrace, KernelsAreKnownByTheirNames) {
  for (const auto& [name, category] :
       {std::pair{"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64", kMatmul},
        {"cudnn_generated_fort_native_sdpa_sm90_flash_bprop_wgmma_f16", kAttention},
        {"fmha_cutlassF_bf16_aligned_64x128_rf_sm80", kAttention},
        {"triton_tem_fused_flex_attention_0", kAttention},
        {"triton_poi_fused__scaled_dot_product_flash_attention_3", kOtherKernel},
        {"void transformer_engine::normalization::rmsnorm_fwd_tuned_kernel", kOtherKernel},
        {"void multi_tensor_apply_kernel<TensorListMetadata<4>, AdamFunctor<float>>", kOptimizer},
        {"void deep_ep::internode::dispatch<false, 4>", kCommunication}}) {
    EXPECT_EQ(profiler::category_of_kernel(name), category) << name;
  }
}

// The oracle looks at each nanosecond in turn.
TEST(Breakdown, GivesEachInstantToOnePart) {
  for_all(200, [](Random& random) {
    RankTimeline rank{.ranks = {0}, .steps = {{0, 5, 30}, {1, 35, 60}}};
    for (int count = random.between(0, 12); count > 0; --count) {
      const int start = random.between(0, 60), length = random.between(1, 20);
      const Category category = random.pick(std::array{kMatmul, kCommunication, kCopy, kDataLoading, kHost});
      rank.slices.push_back({.start = start,
                             .end = start + length,
                             .category = category,
                             .waited = category == kCommunication ? random.between(0, length) : 0});
    }
    std::array<int, kCategories + 1> expected{};
    for (const StepSpan& step : rank.steps) {
      for (Nanoseconds time = step.start; time < step.end; ++time) {
        int first = kCategories;
        for (const Slice& slice : rank.slices)
          first = slice.start <= time && time < slice.end ? std::min(first, static_cast<int>(slice.category)) : first;
        ++expected[first];
      }
    }
    Breakdown parts = break_down(rank);
    parts.seconds[static_cast<int>(kCommunication)] += parts.waiting_s;
    for (int category = 0; category < kCategories; ++category)
      EXPECT_NEAR(parts.seconds[category] * 2e9, expected[category], 1e-6);
    EXPECT_NEAR(parts.idle_s * 2e9, expected.back(), 1e-6);
  });
}

TEST(StoredTimeline, TheReleasedDatabaseTakesOneAndKeepsItsRuns) {
  const TemporaryFolder folder;
  const std::string path = folder / "runs.db";
  const std::string released = read_file("tests/compatibility/1/runs.db");
  write_file(path, released);
  const auto contents = [](const Store& store) {
    Value all = Value::list();
    for (RunId id = 1; id <= 4; ++id)
      all.push(Value::list(
          std::vector<Value>{to_value(store.get(id)), store.trace(id).classes.size(), store.plan(id).has_value()}));
    return all;
  };
  const Value before = contents(Store(path, Store::Access::kRead));
  EXPECT_TRUE(Store(path, Store::Access::kRead).timeline(1).ranks.empty());
  EXPECT_TRUE(read_file(path) == released);

  const Timeline timeline =
      read_profiler_traces({write_profiler_traces({.load = 9, .slow_rank = 1, .slowdown = 2}, folder / "run")})
          .timeline;
  Store store(path, Store::Access::kWrite);
  const RunId id = store.add({.mode = "imported", .kind = "train", .ranks = 4}, nullptr, nullptr, &timeline);
  EXPECT_EQ(id, 5);
  EXPECT_EQ(contents(store), before);
  EXPECT_EQ(store.timeline(id), timeline);
  Store other(folder / "other.db", Store::Access::kWrite);
  EXPECT_EQ(other.merge(path), 5);
  EXPECT_EQ(other.timeline(id), timeline);
  store.remove({id});
  EXPECT_TRUE(store.timeline(id).ranks.empty());
}

}  // namespace
}  // namespace meshwright::testing
