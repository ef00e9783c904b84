#include <filesystem>

#include "model/base/files.h"
#include "tests/support/errors.h"
#include "tests/support/profiler_trace.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class OwnRuns : public ::testing::Test {
 protected:
  Finished ask(std::vector<std::string> words, int status = 0) {
    words.insert(words.end(), {"--db", folder / "runs.db"});
    Finished finished = run_meshwright(words);
    EXPECT_EQ(finished.status, status) << finished.out << finished.err;
    return finished;
  }
  std::string traces(const std::string& name, MadeUpJob run) {
    run.matmul = 12'000;
    return write_profiler_traces(run, folder / name);
  }

  TemporaryFolder folder;
  std::string job =
      folder.write("job.yaml", "{model: gpt2, batch: {global: 16, micro: 4, seq: 1024}, parallel: {dp: 4}}");
  std::string log = std::filesystem::absolute("tests/fuzz/seeds/training-log/megatron.txt");
};

TEST_F(OwnRuns, ATraceIsExplainedAloneAndBesideItsJob) {
  const Value imported = ask({"import", traces("run", {.slow_rank = 1, .slowdown = 3}), "--json"}).json();
  EXPECT_EQ(imported["ranks"].integer(), 4);
  EXPECT_EQ(imported["slow_rank"].integer(), 1);
  EXPECT_NEAR(imported["by_rank"].items().at(0)["communication_s"].number(), 3 * 24.3e-3, 1e-9);
  EXPECT_THAT(ask({"compare", "last"}, 2).err, HasSubstr("--job"));
  EXPECT_THAT(ask({"compare", "last", "--job", job}).out,
              Mentions("stragglers", "MFU", "rank 1 on node1", "would gain"));
  EXPECT_THAT(ask({"compare", "last", "--job", job, "parallel.dp=2"}, 2).err, HasSubstr("cannot be of the job"));
  EXPECT_THAT(ask({"compare", "last", "--job", job, "model=llama-3-8b"}, 2).err, HasSubstr("cannot be of the job"));
}

TEST_F(OwnRuns, OneCutOffFileStoresNothing) {
  const std::string run = traces("run", {});
  write_file(run + "/worker2.json", read_file(run + "/worker2.json").substr(0, 999));
  EXPECT_THAT(ask({"import", run}, 2).err, Mentions("worker2.json", "cut off"));
  EXPECT_EQ(ask({"runs", "list", "--json"}).json()["runs"].size(), 0);
}

TEST_F(OwnRuns, RegressGatesEachNightAgainstTheBaseline) {
  ask({"import", traces("monday", {}), "--label", "good"});
  ask({"regress", traces("tuesday", {.load = 100}), "--baseline", "good"});
  const std::string slow = traces("wednesday", {.load = 2000});
  EXPECT_THAT(ask({"regress", slow, "--baseline", "good", "--label", "good", "--html", folder / "r.html"}, 1).out,
              HasSubstr("data loading"));
  // A run that failed does not become the baseline, whatever its label.
  ask({"regress", slow, "--baseline", "good"}, 1);
  ask({"regress", slow, "--baseline", "good", "tolerance=20%"});
  EXPECT_THAT(ask({"regress", log, "--baseline", "good"}, 2).err, HasSubstr("no other megatron run"));
}

TEST_F(OwnRuns, ALogGivesAJobThatSimAndCalibrateTake) {
  ask({"import", log, "-o", folder / "logged.yaml"});
  const Value before = ask({"sim", folder / "logged.yaml", "--json"}).json();
  EXPECT_EQ(before["measured"]["time_s"].number(), 4.4);
  EXPECT_DOUBLE_EQ(before["measured"]["time_error"].number(), before["time_s"].number() / 4.4 - 1);
  const std::string profile = folder / "ours.yaml",
                    slower = fmt::format("measured.time={}", 1.2 * before["time_s"].number());
  EXPECT_THAT(ask({"calibrate", folder / "logged.yaml", slower, "--fit", "kernel_slowdown", "-o", profile}).out,
              HasSubstr("Use it with framework="));
  EXPECT_NEAR(ask({"sim", folder / "logged.yaml", slower, "framework=" + profile, "--json"})
                  .json()["measured"]["time_error"]
                  .number(),
              0, 0.02);
}

TEST_F(OwnRuns, APoorFitOfAClusterFails) {
  std::string rows;
  for (int size = 10; size < 19; ++size) {
    const double micros = size % 3 == 0 ? 20 : size % 3 == 1 ? 400 : 9000;
    rows += fmt::format("{} {} float sum -1 {:.1f} 1.00 1.75 0\n", 1 << size, 1 << (size - 2), micros);
  }
  const Finished fitted = ask({"calibrate", folder.write("noise.log", rows), "ranks=8", "-o", folder / "ours.yaml"}, 1);
  EXPECT_THAT(fitted.out, HasSubstr("The fit is poor"));
  EXPECT_THAT(fitted.out, Not(HasSubstr("Use it")));
}

}  // namespace
}  // namespace meshwright::testing
