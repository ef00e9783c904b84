#include "sim/calibrate/profile_fit.h"

#include "model/base/document.h"
#include "model/job/job.h"
#include "sim/engine/simulate.h"
#include "sim/timeline/projection.h"
#include "tests/support/errors.h"

namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;

Value job_of(int dp, int tp, int micro, const Value& framework) {
  Value job = parse_document(fmt::format("{{model: {{preset: llama-3-8b, num_hidden_layers: 2}}, parallel: {{dp: {}, "
                                         "tp: {}}}, batch: {{global: 16, micro: {}, seq: 2048}}}}",
                                         dp, tp, micro),
                             {"job"});
  job.set("framework", framework);
  return job;
}

double seconds_of_job(const Value& job) {
  const Planned planned = plan_on_cluster(job);
  return simulate_seconds(planned.plan, planned.cluster);
}

const Value kTruth = parse_document("{preset: megatron-core, kernel_slowdown: 1.2, step_overhead: 60ms}", {"truth"});

/// As they would be measured if `kTruth` were the framework.
std::vector<MeasuredJob> measured_jobs() {
  std::vector<MeasuredJob> jobs;
  for (const auto& [dp, tp, micro] : {std::array{1, 1, 4}, {2, 1, 2}, {8, 1, 2}, {4, 2, 4}, {2, 4, 4}, {4, 1, 4}}) {
    MeasuredJob& run =
        jobs.emplace_back(MeasuredJob{fmt::format("job {}", jobs.size()), job_of(dp, tp, micro, "megatron-core")});
    set_dotted_key(run.job, "measured.time", seconds_of_job(job_of(dp, tp, micro, kTruth)));
  }
  return jobs;
}

TEST(ProfileFit, LearnsAFrameworkAndLeavesTheRestAlone) {
  const ProfileFit fit = fit_profile(measured_jobs());
  EXPECT_EQ(fit.poor, "");
  EXPECT_GT(fit.time->before.median, 0.2);
  EXPECT_LT(fit.time->left_out->median, 0.04);
  EXPECT_NEAR(seconds_of_job(job_of(2, 2, 8, fit.profile)) / seconds_of_job(job_of(2, 2, 8, kTruth)), 1, 0.04);
  EXPECT_GE(fit.profile["time_error"].number(), fit.time->left_out->worst);
  EXPECT_LT(fit.profile["time_error"].number(), 0.12);
  for (const char* unseen : {"fp8_slowdown", "fragmentation", "memory_error"})
    EXPECT_FALSE(fit.profile.contains(unseen)) << unseen;
}

TEST(ProfileFit, FindsABehaviourThatNoSpeedExplains) {
  const Value base("megatron-core");
  const bool usual = read_framework(Field(base), "").overlap_reduce;
  std::vector<MeasuredJob> jobs;
  for (const auto& [dp, micro] : {std::pair{1, 4}, {2, 8}, {8, 2}, {4, 4}}) {
    Value job = job_of(dp, 1, micro, Value::map({{"preset", base}, {"overlap_reduce", !usual}}));
    set_dotted_key(job, "cluster.nvlink.bandwidth", "60GB/s");
    set_dotted_key(job, "measured.time", seconds_of_job(job));
    job.set("framework", base);
    jobs.push_back({"job", job});
  }
  const ProfileFit fit = fit_profile(jobs, {.keys = {"overlap_*", "kernel_slowdown"}});
  EXPECT_EQ(read_framework(Field(fit.profile), "").overlap_reduce, !usual);
  EXPECT_LT(fit.time->after.worst, 0.01);
}

TEST(ProfileFit, RunsThatContradictEachOtherMakeAPoorFit) {
  std::vector<MeasuredJob> jobs(4, measured_jobs().front());
  for (int i = 0; i < 4; ++i) set_dotted_key(jobs[i].job, "measured.time", 0.3 * (1 << i));
  EXPECT_THAT(fit_profile(jobs, {.keys = {"kernel_slowdown"}}).poor, HasSubstr("% off"));
  set_dotted_key(jobs[0].job, "measured.time", "10min");
  EXPECT_NE(fit_profile({jobs[0]}).poor, "");
}

TEST(ProfileFit, MemoryIsFittedApartFromTime) {
  MeasuredJob run{"job", job_of(1, 1, 1, "megatron-core")};
  set_dotted_key(run.job, "measured.peak", "1GiB");
  const double predicted = JobModel(run, {}).predict(Value::map(), true).at(0);
  set_dotted_key(run.job, "measured.peak", static_cast<std::int64_t>(1.1 * predicted));
  const ProfileFit fit = fit_profile({run});
  EXPECT_FALSE(fit.time);
  EXPECT_LT(fit.memory->after.worst, 0.03);
}

TEST(ProfileFit, ATraceTellsTheHostFromTheKernels) {
  const Planned real =
      plan_on_cluster(job_of(1, 1, 4, parse_document("{preset: megatron-core, step_overhead: 150ms}", {"truth"})));
  Timeline timeline = timeline_of(real.plan, simulate(real.plan, real.cluster).trace);
  timeline.origin = Timeline::Origin::kGpuTrace;
  const ProfileFit fit =
      fit_profile({{"trace", job_of(1, 1, 4, "megatron-core"), std::make_shared<Timeline>(timeline)}});
  const Value base("megatron-core");
  EXPECT_LT(fit.time->after.worst, 0.02);
  EXPECT_NEAR(read_framework(Field(fit.profile), "").runtime.kernel_slowdown /
                  read_framework(Field(base), "").runtime.kernel_slowdown,
              1, 0.03);
}

TEST(ProfileFit, JobsMustBeMeasuredAndOfOneFramework) {
  EXPECT_THAT(error_of([] { fit_profile({{"a.yaml", job_of(1, 1, 1, "fsdp")}}); }), Mentions("a.yaml", "measured"));
  std::vector<MeasuredJob> jobs = measured_jobs();
  jobs[1].job.set("framework", "fsdp");
  EXPECT_THAT(error_of([&] { fit_profile(jobs); }), Mentions("job 1", "fsdp", "framework="));
}

}  // namespace
}  // namespace meshwright::testing
