#include <filesystem>

#include "model/base/document.h"
#include "model/base/files.h"
#include "tests/support/errors.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

// Each folder beside this file holds what users stored with one released format. Never remake one: add a folder.
namespace meshwright::testing {
namespace {

namespace fs = std::filesystem;

Value answer(std::vector<std::string> words) {
  words.emplace_back("--json");
  const Finished finished = run_meshwright(words);
  EXPECT_EQ(finished.status, 0) << finished.err;
  return finished.json();
}

class Released : public ::testing::TestWithParam<std::string> {
 protected:
  std::string file(const std::string& name) const {
    return fs::absolute("tests/compatibility/" + GetParam() + "/" + name);
  }
};

TEST_P(Released, DatabaseOpensWholeAndTakesNewRuns) {
  const TemporaryFolder folder;
  const std::string copy = folder / "runs.db";
  fs::copy_file(file("runs.db"), copy);
  const Value runs = answer({"runs", "list", "--db", copy})["runs"];
  ASSERT_EQ(runs.size(), 4);
  EXPECT_EQ(answer({"runs", "show", "measured", "--db", copy})["summary"]["check"].text(), "passed");
  EXPECT_EQ(answer({"compare", "measured", "--db", copy})["ranks"].size(), 4);
  EXPECT_TRUE(answer({"regress", file("suite.yaml"), "--baseline", "approved", "--db", copy})["passed"].flag());
  EXPECT_EQ(answer({"runs", "list", "--db", copy})["runs"].size(), 6);
  EXPECT_EQ(answer({"runs", "merge", copy, "--db", folder / "new.db"})["added"].integer(), 6);
}

TEST_P(Released, SavedPlansStillRun) {
  for (const char* plan : {"reshard-plan.json", "train-plan.json"}) {
    EXPECT_GT(answer({"sim", file(plan)})["time_s"].number(), 0);
    EXPECT_EQ(answer({"run", file(plan), "--backend", "cpu", "--check"})["check"].text(), "passed");
  }
}

TEST_P(Released, ClusterFilesKeepTheirMeaning) {
  // The file gives each node one NIC of 10 GB/s, and halves node 1's.
  const Value flow = answer({"sim", "flows=[{src: 0, dst: 8, bytes: 5GB}]", "cluster=" + file("cluster.yaml")});
  EXPECT_NEAR(flow["time_s"].number(), 1, 1e-3);
  EXPECT_GT(answer({"sim", file("train-plan.json"), "cluster=" + file("calibrated.yaml")})["time_s"].number(), 0);
}

TEST_P(Released, FrameworkProfilesKeepTheirMeaning) {
  // The file charges a second for each microbatch and direction, beside which GPT-2's own work is little.
  const Value step = answer({"sim", "model=gpt2", "batch.global=4", "framework=" + file("framework.yaml")});
  EXPECT_NEAR(step["time_s"].number(), 8, 0.25);
}

TEST_P(Released, SavedTrainingStateResumesWithTheLossesOfAnUnbrokenRun) {
  const Value unbroken = parse_document(read_file(file("losses.json")), {})["losses"];
  const Value resumed = answer(
      {"run", file("training.yaml"), "data.resume=" + file("saved"), "parallel={tp: 2}", "--backend", "cpu"})["losses"];
  ASSERT_EQ(resumed.size(), 2);
  for (std::size_t step = 0; step < 2; ++step)
    EXPECT_NEAR(resumed.items()[step].number(), unbroken.items()[2 + step].number(), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Formats, Released, ::testing::Values("1", "2"));

}  // namespace
}  // namespace meshwright::testing
