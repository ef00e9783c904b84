#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kLog = "data/measurements/aws-p5.json";

TEST(Import, ABadFileAmongGoodOnesStoresNothing) {
  const TemporaryFolder folder;
  const Finished import =
      run_meshwright({"import", kLog, folder.write("bad.log", "hello\n"), "--db", folder / "runs.db"});
  EXPECT_EQ(import.status, 2);
  EXPECT_THAT(import.err, HasSubstr("bad.log:1"));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs.db"));
}

TEST(Calibrate, WritesAFileThatPredictsAStoredRunBetter) {
  const TemporaryFolder folder;
  const std::string database = folder / "runs.db";
  const std::string fitted = folder / "fitted.yaml";
  const Value first =
      run_meshwright({"import", kLog, "cluster=dgx-h100", "--db", database, "--json"}).json()["results"].items().at(0);
  const auto error_on = [&](const std::string& cluster) {
    const Finished sim =
        run_meshwright({"sim", "op=all_reduce", "ranks=16", "bytes=8", "cluster=" + cluster, "--json"});
    return std::abs(sim.json()["time_s"].number() / first["time_s"].number() - 1);
  };
  ASSERT_EQ(run_meshwright({"calibrate", "1", "--db", database, "-o", fitted}).status, 0);
  EXPECT_GT(error_on("dgx-h100"), 0.4);
  EXPECT_LT(error_on(fitted), 0.15);
  // The file may replace the one that it starts from.
  ASSERT_EQ(run_meshwright({"calibrate", kLog, "cluster=" + fitted, "-o", fitted}).status, 0);
  EXPECT_LT(error_on(fitted), 0.15);
}

TEST(Calibrate, LocalSaysThatItIsUncalibratedUntilItHasAFile) {
  const TemporaryFolder folder;
  const auto sim = [&] {
    return run_meshwright({"sim", "op=all_reduce", "ranks=2", "bytes=8", "cluster=local", "--no-store"}, "",
                          {"XDG_DATA_HOME=" + folder.path()})
        .out;
  };
  EXPECT_THAT(sim(), HasSubstr("uncalibrated"));
  std::filesystem::create_directories(folder / "meshwright");
  folder.write("meshwright/local.yaml", "gloo: {call: 3s}\n");
  EXPECT_THAT(sim(), ::testing::AllOf(::testing::Not(HasSubstr("uncalibrated")), HasSubstr("3000")));
}

TEST(Import, SaysWhatALogLeavesInDoubt) {
  const auto import = [](const std::string& text) { return run_meshwright({"import", "-", "--no-store"}, text).out; };
  const std::string sums = "64 16 float sum -1 9.0 0.01 0.01 0\n4096 1024 float sum -1 9.5 0.43 0.75 0\n";
  const std::string gathers = "8192 256 float none -1 9.5 0.86 0.75 0\n";
  EXPECT_THAT(import(sums + sums + gathers), AllOf(HasSubstr("input:3: no header"), HasSubstr("all_gather")));
  const std::string last = "# Rank 7 Group 0 Pid 1 on a device 7 [0x1b] NVIDIA ";
  EXPECT_THAT(import(last + "H100\n" + sums), HasSubstr("8 ranks, 8 a node"));
  for (const std::string name : {"H100 PCIe", "H100 NVL", "GH200 480GB", "A100-PCIE-40GB"})
    EXPECT_THAT(import(last + name + "\n" + sums), HasSubstr("no preset has the NVIDIA " + name));
  EXPECT_THAT(import(sums + "# Out of bounds values : 22 FAILED\n"), HasSubstr("failed its validation"));
  EXPECT_THAT(import("64 16 float sum -1 9.0 0.01 0.01 512\n"), HasSubstr("failed its validation"));
}

}  // namespace
}  // namespace meshwright::testing
