#include "model/collective/measured.h"

#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "model/base/document.h"
#include "model/collective/results.h"
#include "sim/calibrate/cluster_fit.h"
#include "sim/kinds/collective.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/support/temporary_folder.h"

namespace meshwright {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Value yaml(const std::string& text) { return parse_document(text, {.name = "job.yaml"}); }

MeasuredFile read(const std::string& text, const std::string& given = "{}") {
  const testing::TemporaryFolder folder;
  return read_measured(folder.write("test.log", text), yaml(given));
}

double time_of(const MeasuredSweep& sweep, std::size_t row) { return sweep.results.at(row).time_s; }

constexpr const char* kHeader = R"(# Collective test starting: reduce_scatter_perf
# nThread 1 nGpus 1 minBytes 64 maxBytes 4096 step: 2(factor)
#  Rank  0 Group  0 Pid 11 on a device  0 [0000:1b:00] NVIDIA H200
#  Rank  1 Group  0 Pid 12 on a device  1 [0000:43:00] NVIDIA H200
#  Rank  2 Group  0 Pid 11 on b device  0 [0000:1b:00] NVIDIA H200
#  Rank  3 Group  0 Pid 12 on b device  1 [0000:43:00] NVIDIA H200
#   size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong
)";
constexpr const char* kRows = R"(   64     4  half    sum    -1  20.50   0.00   0.00       0  19.00  0.00   0.00       0
 4096   512  half    sum    -1  1.2e+07 0.00  0.00       0  21.00  0.19   0.14       0
)";

TEST(Logs, GiveAJobAndItsOutOfPlaceTimes) {
  const MeasuredFile file = read(std::string(kHeader) + kRows);
  ASSERT_EQ(file.sweeps.size(), 1);
  EXPECT_EQ(file.sweeps[0].job, yaml("{kind: collective, op: reduce_scatter, ranks: 4, ranks_per_node: 2, cluster: "
                                     "dgx-h200, dtype: float16, bytes: [64, 4096]}"));
  EXPECT_DOUBLE_EQ(time_of(file.sweeps[0], 0), 20.5e-6);
  EXPECT_DOUBLE_EQ(time_of(file.sweeps[0], 1), 12);
  EXPECT_TRUE(file.notes.empty());
}

TEST(Logs, ReadTheSameBehindAnyPrefix) {
  const std::string clean = std::string(kHeader) + kRows;
  for (const char* prefix : {"[1,0]<stdout>:", " 0: ", "node7: ", "2025-01-02T03:04:05Z ", "\r\n"}) {
    std::string text = std::string("\xEF\xBB\xBF") + prefix;
    for (const char c : clean) text += c == '\n' ? std::string("\r\n") + prefix : std::string(1, c);
    const MeasuredFile file = read(text);
    EXPECT_EQ(file.sweeps.at(0).job, read(clean).sweeps[0].job) << prefix;
    EXPECT_EQ(file.sweeps.at(0).results, read(clean).sweeps[0].results) << prefix;
  }
}

TEST(Logs, MendARowThatNcclBrokeInto) {
  const MeasuredFile file =
      read(std::string(kHeader) +
           "   64     4  half    sum    -1a:11:20 [0] NCCL INFO Launch mode 1 2.0 3.0 4\n"
           "b:12:21 [1] NCCL INFO Connected\n  20.50   0.00   0.00       0  19.00  0.00   0.00       0\n");
  EXPECT_DOUBLE_EQ(time_of(file.sweeps.at(0), 0), 20.5e-6);
}

TEST(Logs, CutAnywhereGiveOnlyWholeRows) {
  const std::string whole = std::string(kHeader) + kRows + kHeader + kRows;
  const std::vector<CollectiveResult> rows = read(whole).sweeps.at(1).results;
  for (std::size_t length = whole.find("4096   512"); length < whole.size(); ++length) {
    for (const MeasuredSweep& sweep : read(whole.substr(0, length)).sweeps) {
      for (const CollectiveResult& row : sweep.results) EXPECT_THAT(rows, Contains(row)) << length;
    }
  }
  EXPECT_THAT(read(whole.substr(0, whole.size() - 55)).notes, Contains(HasSubstr("test.log:18: this row is cut off")));
}

TEST(Logs, ShowTheirOpAndRanksInTheirColumns) {
  const std::tuple<const char*, const char*, int> cases[] = {
      {"1000000000 250000000 float sum 10000 100.00 175.00 2e-07 10000 100.00 175.00 2e-07", "all_reduce", 8},
      {"1000000000 62500000 float 10000 100.00 75.00 0e+00 10000 100.00 75.00 0e+00", "all_gather", 4},
      {"1000000000 62500000 float none -1 10000 100.00 75.00 0 10000 100.00 75.00 N/A", "all_to_all", 4},
      {"1000000000 62500000 float sum -1 10000 100.00 75.00 0 10000 100.00 75.00 0", "reduce_scatter", 4},
      {"1000000000 250000000 float 3 10000 100.00 100.00 0 10000 100.00 100.00 0", "broadcast", 0},
      {"1000000000 250000000 float sum 0 10000 100.00 100.00 0 10000 100.00 100.00 0", "reduce", 0},
      {"1000000000 250000000 float sum -1 10000 100.00 100.00 0 10000 100.00 100.00 N/A", "send_recv", 0}};
  for (const auto& [row, op, ranks] : cases) {
    const MeasuredSweep sweep = read(row).sweeps.at(0);
    EXPECT_EQ(sweep.job["op"].text(), op);
    EXPECT_EQ(sweep.job["ranks"].integer(), ranks) << op;
    EXPECT_EQ(sweep.listed_ranks, std::nullopt);
    EXPECT_DOUBLE_EQ(time_of(sweep, 0), 0.01) << op;
  }
}

TEST(Logs, MayHaveMoreGpusInANodeThanAnyPreset) {
  std::string text;
  for (int rank = 0; rank < 16; ++rank)
    text += fmt::format("# Rank {0} Pid 1 on big device {0} [0x00] Tesla V100\n", rank);
  EXPECT_EQ(cluster_of_job(read(text + kRows).sweeps.at(0).job, false).devices_per_node, 16);
}

TEST(Logs, YieldToWhatTheUserSays) {
  const Value job = read(std::string(kHeader) + kRows, "{op: all_gather, cluster: {nic: {count: 2}}}").sweeps[0].job;
  EXPECT_EQ(job["op"].text(), "all_gather");
  EXPECT_EQ(job["cluster"], yaml("{preset: dgx-h200, nic: {count: 2}}"));
}

TEST(Logs, ComeAsJsonWholeOrCutOff) {
  const std::string start = R"({"args": ["/opt/alltoall_perf", "-b", "8"], "config": {"devices": [
      {"rank": 0, "hostname": "a", "device_info": "NVIDIA B200"}, {"rank": 1, "hostname": "b", "device_info": "NVIDIA B200"}]},
      "results": [{"size": 64, "count": 8, "type": "float", "redop": "none", "root": "    -1",
                   "out_of_place": {"time": 30.5, "alg_bw": 0.0, "bus_bw": 0.0, "nwrong": 0}, "in_place": null})";
  for (const char* end : {"]}", R"(, {"size": 128, "out_of_place": {"time": 31.0}, "in_pl)"}) {
    const MeasuredSweep sweep = read(start + end).sweeps.at(0);
    EXPECT_EQ(sweep.job, yaml("{kind: collective, op: all_to_all, ranks: 2, ranks_per_node: 1, cluster: dgx-b200, "
                              "dtype: float32, bytes: [64]}"));
    EXPECT_DOUBLE_EQ(time_of(sweep, 0), 30.5e-6);
  }
}

TEST(Logs, WithNoResultNameALine) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "test.log:1"},
      {kHeader, "test.log:1: this run stops"},
      {std::string(kHeader) + "a: Test NCCL failure common.cu:1 'unhandled error'\n", "test.log:8: the test failed"},
      {"\n64 16 float sum -1 fast 0.00 0.00 0\n", "test.log:2: this row"},
      {"{\"results\": []}", "no nccl-tests results"}};
  for (const auto& bad : cases) EXPECT_THAT([&] { read(bad.first); }, ThrowsMessage<InputError>(HasSubstr(bad.second)));
}

MeasuredSweep simulated_sweep(const std::string& job) {
  const Planned planned = plan_on_cluster(yaml(job));
  return {"made up", yaml(job), predict(planned.plan, planned.cluster).figures.get<CollectiveFigures>().results};
}

TEST(Calibration, FindsASlowNetworkDespiteAnOutlier) {
  std::vector<MeasuredSweep> sweeps;
  for (const char* op : {"all_reduce", "all_gather", "all_to_all"}) {
    sweeps.push_back(
        simulated_sweep(fmt::format("{{op: {}, ranks: 16, bytes: {{from: 64, to: 4GiB, factor: 4}}, cluster: {{nic: "
                                    "{{bandwidth: 20GB/s, latency: 9us}}}}}}",
                                    op)));
  }
  sweeps[0].results.push_back(result_row(CollectiveOp::kAllReduce, 16, std::int64_t{4} << 30, 10));
  const Calibration calibration =
      calibrate_cluster(preset_cluster("dgx-h100"), sweeps, {.keys = {"nic.*", "nvlink.*"}});
  const Field nic = Field(calibration.overrides)["nic"];
  EXPECT_NEAR(nic["bandwidth"].bytes_per_second(), 20e9, 0.4e9);
  EXPECT_NEAR(nic["latency"].seconds(), 9e-6, 0.3e-6);
  EXPECT_GT(calibration.left_out_before.median, 0.2);
  EXPECT_LT(calibration.left_out_after.p90, 0.02);
}

TEST(Calibration, BlamesTheNetworkWhereEverySweepCrossesIt) {
  const MeasuredSweep sweep =
      simulated_sweep("{op: all_reduce, ranks: 16, bytes: 1KiB..1GiB, cluster: {nic: {bandwidth: 2GB/s}}}");
  const Calibration calibration = calibrate_cluster(preset_cluster("dgx-h100"), {sweep});
  const Field fitted(calibration.overrides);
  EXPECT_NEAR(fitted["nic"]["bandwidth"].bytes_per_second(), 2e9, 0.3e9);
  EXPECT_FALSE(fitted["nvlink"]);
}

TEST(Calibration, LeavesAloneWhatNoMeasurementTouches) {
  const MeasuredSweep one_node =
      simulated_sweep("{op: all_gather, ranks: 4, bytes: 1KiB..1GiB, cluster: {nccl: {call: 20us}}}");
  const Calibration calibration = calibrate_cluster(preset_cluster("dgx-h100"), {one_node});
  EXPECT_LT(calibration.after.p90, 0.05);
  EXPECT_FALSE(calibration.overrides.contains("nic"));
  EXPECT_FALSE(calibration.overrides["nccl"].contains("network_hop"));
}

TEST(Calibration, ChecksOnSizesThatItsFitNeverSaw) {
  MeasuredSweep sweep = simulated_sweep("{op: all_gather, ranks: 4, bytes: [1KiB, 2KiB, 4KiB]}");
  const double true_s = time_of(sweep, 1);
  sweep.results[1] = result_row(CollectiveOp::kAllGather, 4, 2048, 2 * true_s);
  const Calibration calibration = calibrate_cluster(preset_cluster("dgx-h100"), {sweep});
  ASSERT_EQ(calibration.left_out.size(), 1);
  EXPECT_NEAR(calibration.left_out[0].after_s, true_s, 1e-3 * true_s);
}

TEST(Presets, MatchThePublishedMeasurements) {
  std::vector<double> all;
  for (const auto& file : std::filesystem::directory_iterator("data/measurements")) {
    if (file.path().extension() != ".json") continue;
    const std::string source = file.path();
    std::vector<double> large;
    for (const MeasuredSweep& sweep : read_measured(source).sweeps) {
      const std::vector<CollectiveResult> rows =
          beside_predictions(sweep.job, sweep.results, cluster_of_job(sweep.job, false));
      for (const CollectiveResult& row : rows) {
        all.push_back(std::log(row.predicted_time_s.value_or(0) / row.time_s));
        if (row.bytes >= 256 << 20) large.push_back(all.back());
      }
    }
    EXPECT_LT(summarize_errors(large).median, 0.1) << source;
  }
  EXPECT_GT(all.size(), 900);
  EXPECT_LT(summarize_errors(all).median, 0.04);
  EXPECT_LT(summarize_errors(all).p90, 0.2);
}

}  // namespace
}  // namespace meshwright
