#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "model/base/document.h"
#include "model/plan/kernel_work.h"
#include "model/training/footprint.h"
#include "model/training/planner.h"
#include "model/training/uncertainty.h"
#include "sim/calibrate/least_squares.h"
#include "sim/cost/kernel_cost.h"
#include "sim/engine/simulate.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/accuracy/published_runs.h"

namespace meshwright {
namespace {

Value summary_of(std::initializer_list<std::string_view> changes) {
  Value job = parse_document(
      "{kind: train, model: llama-3-8b, framework: {preset: meshwright}, batch: {global: 4, micro: 1, seq: 4096},"
      " parallel: {tp: 8, sequence_parallel: true}}",
      {"job"});
  for (const std::string_view change : changes) apply_override(job, change);
  const Planned planned = plan_on_cluster(job);
  return to_value(predict(planned.plan, planned.cluster));
}

struct Accuracy {
  std::size_t runs = 0;
  ErrorSummary time, peak;
  double worst_source = 0;  // its median
  double fits_right = 0, in_range = 0;
};

Accuracy accuracy_on(const std::vector<testing::PublishedRun>& runs) {
  std::map<std::string, std::vector<double>> by_source;
  std::vector<double> times, peaks;
  Accuracy accuracy{.runs = runs.size()};
  for (const testing::PublishedRun& run : runs) {
    const Cluster cluster = cluster_of_job(run.job, false);
    TrainJob job = read_train_job(Field(run.job));
    job.bind_tensors = false;
    const Plan plan = plan_training(job, {cluster, SimulatedCost(cluster)});
    const TrainingFootprint footprint = training_footprint(plan, cluster);
    accuracy.fits_right += footprint.fits() == run.fits ? 1 : 0;
    if (run.first_stage_peak_bytes > 0)
      peaks.push_back(std::log(static_cast<double>(footprint.reserved.front()) / run.first_stage_peak_bytes));
    if (run.time_s == 0) continue;
    times.push_back(std::log(simulate_seconds(plan, cluster) / run.time_s));
    by_source[run.source].push_back(times.back());
    accuracy.in_range += std::abs(times.back()) <= std::log1p(uncertainty_of(job, cluster).time_error) ? 1 : 0;
  }
  for (const auto& [source, errors] : by_source) {
    if (errors.size() >= 5) accuracy.worst_source = std::max(accuracy.worst_source, summarize_errors(errors).median);
  }
  accuracy.time = summarize_errors(times);
  accuracy.peak = summarize_errors(peaks);
  accuracy.fits_right /= static_cast<double>(runs.size());
  accuracy.in_range /= static_cast<double>(times.size());
  return accuracy;
}

// The limits of these two sit just above the figures of docs/accuracy.md. After a change to what plans do,
// `./dev accuracy training` fits the profiles again.
TEST(Profiles, PredictTheOlderPublishedRuns) {
  const Accuracy accuracy = accuracy_on(testing::read_published_runs());
  EXPECT_EQ(accuracy.runs, 508);
  EXPECT_LT(accuracy.time.median, 0.028);
  EXPECT_LT(accuracy.time.p90, 0.088);
  EXPECT_LT(accuracy.worst_source, 0.07);
  EXPECT_LT(accuracy.peak.median, 0.045);
  EXPECT_GT(accuracy.fits_right, 0.97);
}

TEST(Profiles, PredictTheRecentPublishedRuns) {
  const Accuracy accuracy = accuracy_on(testing::read_published_runs(/*recent=*/true));
  EXPECT_EQ(accuracy.runs, 303);
  EXPECT_LT(accuracy.time.median, 0.038);
  EXPECT_LT(accuracy.time.p90, 0.145);
  EXPECT_LT(accuracy.worst_source, 0.07);
  EXPECT_LT(accuracy.peak.median, 0.05);
  EXPECT_GT(accuracy.fits_right, 0.975);
  EXPECT_GT(accuracy.in_range, 0.9);
}

TEST(Profiles, APassTakesTheLongerOfTheHostsTimeAndTheDevices) {
  const Value plain = summary_of({});
  const double step_s = plain["time_s"].number(), compute_s = plain["breakdown"]["compute"].number();
  EXPECT_NEAR(summary_of({"framework.block_issue=0.2ms"})["time_s"].number(), step_s, 1e-3 * step_s);

  const Value slow = summary_of({"framework.block_issue=100ms"});
  const double issue_s = 4 * 32 * 0.1;
  EXPECT_NEAR(slow["time_s"].number(), issue_s, 0.002 * issue_s);
  EXPECT_NEAR(slow["breakdown"]["compute"].number(), compute_s, 1e-3 * compute_s);
  EXPECT_NEAR(slow["breakdown"]["framework"].number(), issue_s - step_s, 0.01 * issue_s);
}

TEST(Profiles, PipeliningHidesCollectivesAndKeepsTheArithmetic) {
  const Value whole = summary_of({"framework.overlap_tensor=true"});
  const Value pieces = summary_of({"framework.overlap_tensor=true", "framework.tensor_pipelining=0.8"});
  const double compute_s = whole["breakdown"]["compute"].number();
  EXPECT_NEAR(pieces["breakdown"]["compute"].number(), compute_s, 0.02 * compute_s);
  EXPECT_LT(pieces["breakdown"]["tp"].number(), 0.7 * whole["breakdown"]["tp"].number());
}

TEST(Profiles, TheDataNetworkSlowdownTouchesOnlyDataParallelTrafficBetweenNodes) {
  const auto stretch = [](std::string_view layout, std::string_view part) {
    const auto seconds = [&](std::string_view slowdown) {
      return summary_of({"framework.overlap_reduce=false", layout, slowdown})["breakdown"][part].number();
    };
    return seconds("framework.data_network_slowdown=3") / seconds("framework.data_network_slowdown=1");
  };
  EXPECT_NEAR(stretch("parallel={tp: 8, dp: 4}", "dp"), 3, 0.3);
  EXPECT_NEAR(stretch("parallel={tp: 2, dp: 4}", "dp"), 1, 1e-6);
  EXPECT_NEAR(stretch("parallel={tp: 8, dp: 4, order: [dp, tp]}", "tp"), 1, 1e-6);
}

TEST(Profiles, TheAllocatorsCacheNeverDecidesWhetherAJobFits) {
  const Value plain = summary_of({"batch.micro=4"});
  const Value cached = summary_of({"batch.micro=4", "framework.cached_collective_bytes=1000"});
  EXPECT_GT(cached["peak_bytes"].integer(), plain["peak_bytes"].integer());
  EXPECT_TRUE(cached["fits"].flag());
}

TEST(Profiles, SelectiveRecomputationDropsFp8Copies) {
  const auto saving = [](std::string_view precision) {
    return summary_of({precision})["peak_bytes"].integer() -
           summary_of({precision, "recompute=selective"})["peak_bytes"].integer();
  };
  EXPECT_GT(saving("precision=fp8"), 0);
}

TEST(KernelCost, SmallAndShallowProductsReachLessOfThePeak) {
  const Cluster cluster = preset_cluster("dgx-h100");
  const auto efficiency = [&](double m, double n, double k) {
    const Work work = kernels::product_work(1, m, n, k);
    return work.flops / kernel_seconds(cluster, work) / cluster.device.fp16_flops;
  };
  const double best = cluster.device.matmul_efficiency;
  EXPECT_NEAR(efficiency(65536, 65536, 65536), best, 0.01 * best);
  EXPECT_LT(efficiency(1024, 1024, 65536), 0.6 * best);
  EXPECT_LT(efficiency(65536, 65536, 256), 0.6 * best);
}

}  // namespace
}  // namespace meshwright
