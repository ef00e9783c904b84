#include "model/base/files.h"
#include "model/cluster/topology.h"
#include "model/collective/measured.h"
#include "model/frameworks/log.h"
#include "model/training/description.h"
#include "model/training/job/measured.h"
#include "sim/predict/planning.h"
#include "tests/support/errors.h"

namespace meshwright::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string sample(const std::string& name) { return read_file("tests/fuzz/seeds/training-log/" + name + ".txt"); }
TrainingLog read(const std::string& text) { return read_training_log(text, {"train.log"}); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

MeasuredStep measured(const TrainingLog& log) { return read_measured_step(Field(log.imported.job)["measured"]); }

TEST(MegatronLog, GivesTheJobAndItsSteadyStep) {
  const TrainingLog log = read(sample("megatron"));
  EXPECT_THAT(log.step_times_s, ElementsAre(4.41, 4.39, 4.4));
  EXPECT_EQ(measured(log).time_s, 4.4);
  EXPECT_EQ(measured(log).peak_bytes, std::int64_t{46} << 30);
  const Plan plan = plan_on_cluster(log.imported.job).plan;
  EXPECT_EQ(plan.ranks(), 16);
  EXPECT_EQ(plan.description.get<TrainingDescription>().parameters, 8'030'261'248);  // Llama 3 8B
  EXPECT_EQ(log.imported.job["parallel"]["zero"].integer(), 1);
  EXPECT_EQ(log.imported.job["recompute"].text(), "none");
}

TEST(MegatronLog, PrefixesAndColoursChangeNothing) {
  const std::string text = sample("megatron");
  for (const char* prefix : {"", "[default0]:", "[1,0]<stdout>:", "\x1b[36m(worker pid=71, ip=10.0.0.2)\x1b[0m "})
    EXPECT_EQ(read(replaced(text, "\n 0: ", std::string("\n") + prefix)).imported.job, read(text).imported.job)
        << prefix;
}

TEST(MegatronLog, RestartsArePooledOnlyIfTheJobIsTheSame) {
  const std::string text = sample("megatron");
  const std::string resumed =
      replaced(text, "load ............................................ None", "load .... /saved");
  EXPECT_EQ(read(text + resumed).step_times_s.size(), 6);
  EXPECT_EQ(read(text + resumed.substr(0, 900)).step_times_s.size(), 3);
  const TrainingLog changed = read(text + replaced(text, "................................ 1\n", "... 2\n"));
  EXPECT_EQ(changed.step_times_s.size(), 3);
  EXPECT_EQ(changed.imported.job["batch"]["micro"].integer(), 2);
  EXPECT_THAT(changed.imported.notes, Contains(HasSubstr("1 start with other settings")));
}

TEST(MegatronLog, RampUpAndAHalfLineAreLeftOut) {
  const std::string text = sample("megatron");
  EXPECT_THAT(
      read(replaced(text, "4390.0 | global batch size:    64", "2000.0 | global batch size:    32")).step_times_s,
      ElementsAre(4.41, 4.4));
  EXPECT_EQ(read(text + "15: iteration 60/ 1000 | elapsed time per iteration (ms): 44").step_times_s.size(), 3);
}

TEST(TrainingLog, OneThatLacksTheJobOrItsStepsIsRefused) {
  const std::string text = sample("megatron");
  EXPECT_THAT(error_of([&] { read(text.substr(0, 900)); }), Mentions("train.log:2", "cut off"));
  EXPECT_THAT(error_of([&] { read(text.substr(0, text.find("[Rank 0]"))); }), Mentions("warm-up", "last rank"));
  EXPECT_THAT(error_of([&] { read(text.substr(text.find("15:"))); }), HasSubstr("lacks the job's settings"));
  EXPECT_THAT(error_of([&] { read("epoch 1: loss 0.3\n"); }), HasSubstr("no Megatron or torchtitan"));
}

TEST(TorchtitanLog, GivesTheJobAndItsSteadyStep) {
  const std::string text = sample("torchtitan");
  const TrainingLog log = read(text);
  // 8 sequences of 8,192 tokens, on 8 GPUs that each take 2,048 a second.
  EXPECT_THAT(log.step_times_s, ElementsAre(4, 4));
  EXPECT_EQ(measured(log).peak_bytes, std::int64_t{59} << 29);
  const Value& job = log.imported.job;
  EXPECT_EQ(job["cluster"].text(), "dgx-a100");
  EXPECT_EQ(job["parallel"]["tp"].integer(), 2);
  EXPECT_EQ(job["batch"]["micro"].integer(), 2);
  EXPECT_EQ(job["recompute"].text(), "full");
  EXPECT_TRUE(job["compile"].flag());
  EXPECT_EQ(plan_on_cluster(job).plan.ranks(), 8);
  EXPECT_EQ(read(text + text).step_times_s.size(), 4);

  std::string newer = replaced(text, "2-D device mesh with ['dp_shard', 'tp'], [4, 2]",
                               "device mesh with parallelism: pp=1, dp_replicate=1, dp_shard=4, cp=1, tp=2, ep=1");
  newer = replaced(newer, "local batch size 2, global batch size 8,",
                   "16384 tokens per DP rank, 65536 tokens per train step,");
  newer = replaced(replaced(newer, "sequence length", "maximum context length"), "Applied full", "Applied FullAC");
  EXPECT_EQ(read(replaced(newer, "\x1b", "")).imported.job, job);
}

TEST(NcclLog, TagsInsideARowAreNoPartOfIt) {
  for (const std::string tag : {"[0]", "[1,0]<stdout>:", "12:"}) {
    const std::string row =
        replaced("@ 1048576 262144 float sum -1@ 1626.5 0.64 1.24 0@ 2302.3 0.46 0.87 0\n", "@", tag);
    EXPECT_DOUBLE_EQ(parse_measured(row, "log", Value::map()).sweeps.at(0).results.at(0).time_s, 1626.5e-6) << tag;
  }
}

TEST(NcclLog, AnAllToAllIsKnownByItsBusBandwidth) {
  const Value job =
      parse_measured("1073741824 268435456 float none -1 4000.0 268.44 234.88 0 4001.0 268.37 234.82 N/A\n", "log",
                     Value::map())
          .sweeps.at(0)
          .job;
  EXPECT_EQ(job["op"].text(), "all_to_all");
  EXPECT_EQ(job["ranks"].integer(), 8);
}

TEST(Topology, NicsThatHangOffTheCpusCountOneAGpu) {
  const Value keys = read_topology(
      "GPU0 GPU1 NIC0 NIC1 NIC2 CPU Affinity\nGPU0 X NV18 NODE NODE SYS 0-71\nGPU1 NV18 X NODE NODE SYS 0-71\n", "t",
      25e9);
  EXPECT_EQ(keys["nic"]["count"].integer(), 2);
}

}  // namespace
}  // namespace meshwright::testing
