#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "gui/models/job_text.h"
#include "gui/models/memory.h"
#include "gui/models/mesh.h"
#include "gui/models/reshard.h"
#include "gui/models/timeline.h"
#include "model/base/document.h"
#include "model/plan/traffic.h"
#include "model/weights/reshard_job.h"

namespace meshwright::gui {
namespace {

using ::testing::ElementsAre;

Analysis analysis_of(const std::string& text) { return {parse_document(text, {}), {}}; }

constexpr const char* kTraining =
    "{model: llama-3.2-1b, batch: {global: 8, seq: 512}, parallel: {dp: 2, tp: 2, pp: 2, zero: 1}}";

TEST(JobText, AnEditChangesOnlyItsOwnLines) {
  const std::string text = "# top\nbatch: {seq: 8}  # short\nparallel:\n  # why\n  tp: 2\n\nlr: 1e-3\n";
  EXPECT_EQ(with_key(text, "parallel.tp", "4"),
            "# top\nbatch: {seq: 8}  # short\nparallel:\n  # why\n  tp: 4\n\nlr: 1e-3\n");
  EXPECT_EQ(with_key(text, "parallel.dp", "3"),
            "# top\nbatch: {seq: 8}  # short\nparallel:\n  # why\n  tp: 2\n  dp: 3\n\nlr: 1e-3\n");
  EXPECT_EQ(with_key(text, "batch.micro", "2"),
            "# top\nbatch: {seq: 8, micro: 2}  # short\nparallel:\n  # why\n  tp: 2\n\nlr: 1e-3\n");
  EXPECT_EQ(with_key(text, "parallel.tp", ""), "# top\nbatch: {seq: 8}  # short\n\nlr: 1e-3\n");
  EXPECT_EQ(with_key(R"({"a": {"b": 1}, "c": 2})", "a.b", "5"), "a: {b: 5}\nc: 2\n");
}

TEST(TimeWindow, ZoomKeepsThePivotAndStaysWithinTheStep) {
  const TimeWindow zoomed = TimeWindow(8).zoomed(4, 0.25);
  EXPECT_DOUBLE_EQ(zoomed.time_at(0.25), 2);
  EXPECT_DOUBLE_EQ(zoomed.span(), 2);
  EXPECT_DOUBLE_EQ(zoomed.panned(100).end(), 8);
  EXPECT_TRUE(zoomed.zoomed(0.01, 0.9).is_whole());
}

TEST(Lane, BarsAgreeWithCountingEveryNanosecond) {
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    Lane lane;
    std::vector<int> busy;
    for (OpIndex op = 0; op < 100; ++op) {
      busy.resize(busy.size() + (random() % 3 == 0 ? random() % 90 : 0), 0);
      const auto start = std::ssize(busy);
      busy.resize(busy.size() + 1 + random() % (op % 9 == 0 ? 200 : 9), 1);
      lane.add({start, std::ssize(busy), op});
    }
    const int step = 1 + static_cast<int>(random() % 30), from = static_cast<int>(random() % 500), width = 40;
    busy.resize(5000 + busy.size());
    std::vector<int> fullness(width);
    for (const Bar& bar :
         lane.bars(TimeWindow(1).showing((from + 1e-3) * 1e-9, (from + 1e-3 + width * step) * 1e-9), width))
      std::fill(fullness.begin() + bar.left, fullness.begin() + bar.right, bar.whole ? -1 : bar.fullness);
    for (int x = 0; x < width; ++x) {
      const int count = std::accumulate(&busy[from + x * step], &busy[from + (x + 1) * step], 0);
      if (fullness[x] >= 0) {
        EXPECT_NEAR(fullness[x], 1.0 * kFullBar * count / step, 1.01) << "column " << x;
      }
      EXPECT_TRUE(count == 0 || fullness[x] != 0) << "an op is not drawn";
    }
  }
}

TEST(Lane, APixelTakesTheColourOfWhatFillsMostOfIt) {
  Lane lane;
  for (OpIndex op = 0; op < 9; ++op) lane.add({op, op + 1, op, 0});
  lane.add({9, 100, 9, 1});
  EXPECT_EQ(lane.bars(TimeWindow(1e-6), 1).at(0).slice->category, 1);
}

TEST(Timeline, EachSendOfAPipelineReachesTheNextOrPreviousStage) {
  const Analysis analysis = analysis_of(
      "{stages: 3, microbatches: 4, times: {forward: 2ms, backward_input: 2ms, backward_weight: 1ms, transfer: 1ms}}");
  const std::vector<Delivery> sent = deliveries(analysis.traced, {});
  EXPECT_EQ(sent.size(), 2 * 2 * 4);
  for (const Delivery& one : sent) {
    EXPECT_EQ(std::abs(one.send.rank - one.receive.rank), 1);
    EXPECT_EQ(analysis.traced.at(one.send).label.microbatch, analysis.traced.at(one.receive).label.microbatch);
    EXPECT_GE(one.end, one.start + 1'000'000);
  }
}

TEST(MemoryHistory, ItsPeakIsThePlansAndIsAllListed) {
  const Analysis analysis = analysis_of(kTraining);
  for (const Rank rank : {0, 7}) {
    const MemoryHistory history(analysis.traced, rank);
    EXPECT_EQ(history.peak().total, peak_memory(analysis.plan().program_of(rank)).total());
    EXPECT_EQ(history.fullest(0, analysis.time_s()).total, history.peak().total);
    std::int64_t listed = 0;
    for (const LiveBuffers& live : history.live_at(history.peak())) listed += live.bytes;
    EXPECT_EQ(listed, history.peak().total);
  }
}

TEST(TrafficMatrix, ItsColumnsSumToWhatEachRankReceives) {
  for (const char* job :
       {kTraining, "{op: all_to_all, bytes: 6MiB, ranks: 6}", "{op: broadcast, bytes: 1MiB, ranks: 5}"}) {
    const Analysis analysis = analysis_of(job);
    const std::vector<std::int64_t> received = received_bytes(analysis.plan());
    for (const int most_blocks : {64, 3}) {
      const TrafficMatrix matrix(analysis.traced, most_blocks, {});
      for (int to = 0; to < matrix.blocks.count; ++to) {
        double left = 0;
        for (const Rank rank : matrix.blocks.ranks_in(to)) left += static_cast<double>(received[rank]);
        for (int from = 0; from < matrix.blocks.count; ++from) left -= matrix.bytes(from, to);
        EXPECT_NEAR(left, 0, 1) << job;
      }
    }
  }
}

TEST(Reshard, TheStepsMoveWhatThePlanDelivers) {
  for (const char* strategy : {"direct", "collectives", "paddle"}) {
    const Analysis analysis =
        analysis_of(fmt::format("{{shape: [64, 64], mesh: 2x4, src: [P, S1], dst: [S1, S0], strategy: {}}}", strategy));
    std::vector<std::int64_t> moved(8);
    for (const ReshardStep& step : reshard_steps(analysis.traced, RankBlocks(8, 8), {})) {
      for (const auto& [ends, bytes] : step.arrows) moved[ends.second] += std::llround(bytes);
    }
    EXPECT_EQ(moved, received_bytes(analysis.plan())) << strategy;
  }
}

TEST(Reshard, ReplicasShareATileAndTheCutDimsAreShown) {
  const Value text = parse_document("{shape: [2, 6, 4], mesh: 2x2, src: [R, S2], dst: [S1, S2]}", {});
  const ReshardJob job = read_reshard_job(Field(text));
  const ShownDims dims = telling_dims(job, 0);
  EXPECT_EQ(std::pair(dims.rows, dims.columns), std::pair(1, 2));
  const std::vector<Tile> tiles = tiles_of(job.src, 0, dims);
  ASSERT_EQ(tiles.size(), 2);
  EXPECT_THAT(tiles[1].ranks, ElementsAre(1, 3));
  EXPECT_EQ(tiles[1].columns, (Interval{2, 2}));
}

TEST(MeshGrid, EveryRankFitsAndStaysVisibleInsideItsRack) {
  for (const auto& [ranks, per_node, per_rack] : {std::tuple(4, 8, 1),
                                                  {256, 8, 1},
                                                  {1000, 72, 1},
                                                  {4096, 1, 1},
                                                  {16384, 8, 1},
                                                  {8, 4, 18},
                                                  {144, 4, 18},
                                                  {8192, 4, 16}}) {
    const MeshGrid grid(ranks, per_node, per_rack, 760, 480);
    EXPECT_GE(grid.cell, 3) << ranks;
    for (Rank rank = 0; rank < ranks; ++rank) {
      const auto [x, y] = grid.cell_at(rank);
      const auto [left, top] = grid.rack_at(rank / per_node / per_rack);
      ASSERT_TRUE(x + grid.cell <= 760 && y + grid.cell <= 480) << ranks;
      ASSERT_TRUE(x >= left && x + grid.cell <= left + grid.rack_width()) << ranks;
      ASSERT_TRUE(y >= top && y + grid.cell <= top + grid.rack_height()) << ranks;
    }
  }
}

TEST(Mesh, AnExpertGroupInOneRackDoesNotUseTheNetwork) {
  const auto analysis = analysis_of(
      "{model: {preset: qwen3-30b-a3b, num_hidden_layers: 2}, cluster: gb200-nvl72, parallel: {dp: 128, ep: 64}}");
  const std::vector<RankGroup> groups = groups_of(analysis, 127);
  const auto experts = std::ranges::find(groups, "ep", &RankGroup::name);
  ASSERT_NE(experts, groups.end());
  EXPECT_EQ(experts->nodes, 16);
  EXPECT_FALSE(experts->uses_network);
  EXPECT_EQ(colourings(analysis, {}).front().values[127], 1);
}

}  // namespace
}  // namespace meshwright::gui
