#include <filesystem>

#include "model/base/document.h"
#include "model/base/files.h"
#include "sim/store/store.h"
#include "tests/support/errors.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Commands : public ::testing::Test {
 protected:
  Finished run(std::vector<std::string> words, const std::string& input = "") const {
    words.insert(words.begin() + 1, {"--db", database});
    return run_meshwright(words, input);
  }
  Value json(std::vector<std::string> words, int status = 0) const {
    words.emplace_back("--json");
    const Finished finished = run(words);
    EXPECT_EQ(finished.status, status) << finished.err;
    return finished.json();
  }
  std::vector<RunRecord> stored(const std::string& mode = "") const {
    return Store(database, Store::Access::kRead).list({.mode = mode, .documents = true});
  }

  TemporaryFolder folder;
  std::string database = folder / "runs.db";
};

TEST_F(Commands, OneSavedPlanIsSimulatedRunAndCompared) {
  const std::string saved = folder / "plan.json";
  const Value plan = json({"plan", "shape=[64,48]", "mesh=3", "src=S0", "dst=S1", "strategy=direct", "-o", saved});
  EXPECT_TRUE(plan["values_proved"].flag());
  EXPECT_EQ(json({"sim", saved})["plan_hash"], plan["plan_hash"]);
  const Value measured = json({"run", saved, "--check", "--backend", "cpu", "--trace", folder / "trace.json"});
  EXPECT_EQ(measured["plan_hash"], plan["plan_hash"]);
  EXPECT_EQ(measured["recv_bytes"], plan["lower_bound_bytes"]);
  EXPECT_GT(load_document(folder / "trace.json")["traceEvents"].size(), 3);
  const Value comparison = json({"compare", "last"});
  EXPECT_TRUE(comparison["op_by_op"].flag());
  EXPECT_EQ(comparison["first_s"], measured["predicted_time_s"]);
  EXPECT_EQ(comparison["ranks"].size(), 3);
  EXPECT_THAT(run({"compare", "last"}).out, HasSubstr("allocated bytes"));
}

TEST_F(Commands, BadInputSaysWhereAndStoresNothing) {
  const Finished finished = run({"sim", folder.write("job.yaml", "shape: [4, 8]\nmesh: 4\nsrc: S0\ndst: S7\n")});
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.err, Mentions("job.yaml:4", "dst"));
  EXPECT_EQ(run({"sim", "all-gather", "--vs", "dtype=nonsense"}).status, 2);
  EXPECT_EQ(run({"sim", "all-gather", "--trace", folder / "no/such/folder"}).status, 2);
  EXPECT_TRUE(stored().empty());
}

TEST_F(Commands, ATamperedPlanIsRefused) {
  json({"plan", "all-gather", "-o", folder / "plan.json"});
  std::string text = read_file(folder / "plan.json");
  text.replace(text.find("all_gather"), std::string_view("all_gather").size(), "all_reduce");
  const Finished finished = run({"run", "-"}, text);
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.err, Mentions("does not verify"));
}

TEST_F(Commands, EveryExampleSimulates) {
  for (const auto& file : std::filesystem::directory_iterator("data/examples")) {
    if (file.path().extension() != ".yaml") continue;
    EXPECT_GT(json({"sim", file.path().stem(), "--no-store"})["time_s"].number(), 0) << file.path();
  }
}

constexpr const char* kSuite = R"yaml(
measure: false
jobs:
  - {name: "<b>'&\"$(x)", op: all_reduce, bytes: [1MiB, 1GiB], sweep: {ranks: [8, 16]}}
  - {name: nics, kind: links, bytes: 1GiB, ranks: 40}
  - all-gather
)yaml";

TEST_F(Commands, RegressNamesTheDegradedLinkAndKeepsNamesText) {
  const std::string suite = folder.write("suite.yaml", kSuite);
  EXPECT_THAT(run({"regress", suite, "--baseline", "sound"}).err, Mentions("--baseline", "sound", "--label"));
  EXPECT_EQ(json({"regress", suite, "--label", "sound"})["verdicts"].size(), 6);
  EXPECT_TRUE(json({"regress", suite, "--baseline", "sound"})["passed"].flag());

  const Value result = json({"regress", suite, "cluster.degraded_links=[{link: nic, node: 3, index: 6, speed: 0.5}]",
                             "--baseline", "sound", "--html", folder / "r.html", "--junit", folder / "r.xml"},
                            1);
  std::vector<std::string> failed;
  for (const Value& verdict : result["verdicts"].items()) {
    if (!verdict["passed"].flag()) failed.push_back(verdict["host"].text() + ", " + verdict["link"].text());
  }
  EXPECT_EQ(failed, std::vector<std::string>{"node 3, NIC 6"});
  EXPECT_THAT(read_file(folder / "r.xml"), Mentions(R"(tests="6" failures="1")"));
  for (const char* report : {"r.html", "r.xml"}) {
    EXPECT_THAT(read_file(folder / report), AllOf(HasSubstr("&#60;b&#62;&#39;&#38;&#34;$(x)"), Not(HasSubstr("<b>"))));
  }
}

TEST_F(Commands, LinkTestsFindAnyOneSlowNic) {
  for (int nodes = 3; nodes <= 6; ++nodes) {
    for (int slow = 0; slow < nodes; ++slow) {
      const Value links =
          json({"sim", "kind=links", "bytes=1GB", fmt::format("ranks={}", nodes), "--no-store",
                fmt::format("cluster={{preset: ideal, degraded_links: [{{link: nic, node: {}, speed: 0.5}}]}}",
                            slow)})["link_times"];
      ASSERT_EQ(links.size(), nodes);
      EXPECT_EQ(links.items()[0]["rank"].integer(), slow);
      EXPECT_NEAR(links.items()[0]["time_s"].number() / links.items()[1]["time_s"].number(), 2, 0.01);
    }
  }
}

TEST_F(Commands, RegressMeasuresAgainBeforeItFails) {
  const std::string suite =
      folder.write("suite.yaml", "attempts: 2\njobs: [{name: a, op: all_reduce, bytes: 4MiB, ranks: 2}]");
  // No CPU keeps up with the prediction for two H100s.
  EXPECT_FALSE(json({"regress", suite, "cluster=dgx-h100", "--backend", "cpu", "--iters", "1"}, 1)["passed"].flag());
  EXPECT_EQ(stored("executed").size(), 2);
  EXPECT_EQ(stored("executed").at(0).summary["suite"].text(), "suite");
}

TEST_F(Commands, RegressResumesWhereItStopped) {
  const std::string suite = folder.write("suite.yaml", kSuite);
  json({"regress", suite});
  RunRecord row = stored("suite").at(0);
  const std::vector<Value> verdicts = row.summary["verdicts"].items();
  row.summary.set("verdicts", Value::list(std::vector(verdicts.begin(), verdicts.begin() + 4)));
  Store(database, Store::Access::kWrite).update(row.id, "unfinished", row.summary);
  EXPECT_EQ(json({"regress", suite, "--resume"})["verdicts"].items(), verdicts);
  EXPECT_EQ(stored("simulated").size(), 6 + 2);
  EXPECT_EQ(stored("suite").size(), 1);
}

TEST_F(Commands, ABadSuiteRunsNothing) {
  const Finished finished =
      run({"regress", folder.write("suite.yaml", "jobs:\n  - all-gather\n  - {name: b, op: all_reduse, bytes: 8}\n")});
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.err, Mentions("suite.yaml:3", "all_reduse"));
  EXPECT_TRUE(stored().empty());
}

TEST_F(Commands, ABareToleranceAboveOneIsRefused) {
  const std::string suite = folder.write("suite.yaml", "measure: false\njobs: [all-gather]");
  EXPECT_THAT(run({"regress", suite, "tolerance=10"}).err, Mentions("tolerance", "mean 10%"));
  EXPECT_THAT(run({"regress", suite, "jobs=[{job: all-gather, tolerance: 2.5}]"}).err, Mentions("mean 2.5%"));
  EXPECT_EQ(run({"regress", suite, "tolerance=200%"}).status, 0);
}

TEST_F(Commands, ABaselineIsTheSuitesOwnRunAndNeverOneThatFailedIt) {
  const std::string text = "measure: false\njobs: [{name: g, op: all_reduce, bytes: 1GiB, ranks: 8}]";
  const std::string ours = folder.write("ours.yaml", text);
  json({"regress", folder.write("theirs.yaml", text), "bytes=64GiB", "--label", "ok"});
  EXPECT_THAT(run({"regress", ours, "--baseline", "ok"}).out, Mentions("theirs", "different job: bytes was 64GiB"));
  json({"regress", ours, "--label", "ok"});
  json({"regress", folder / "theirs.yaml", "bytes=64GiB", "--label", "ok"});
  for (int night = 0; night < 2; ++night) json({"regress", ours, "bytes=6GiB", "--baseline", "ok", "--label", "ok"}, 1);
  json({"regress", ours, "bytes=6GiB", "--label", "ok"});
  json({"regress", ours, "bytes=6GiB", "--baseline", "ok"});
}

TEST_F(Commands, TheLinksOfAMeshMayDifferByDesign) {
  folder.write("topo.txt",
               "GPU0 GPU1 GPU2 GPU3\nGPU0 X NV4 NV1 NV1\nGPU1 NV4 X NV1 NV1\nGPU2 NV1 NV1 X NV1\nGPU3 NV1 NV1 NV1 X\n");
  const std::string suite = folder.write(
      "suite.yaml", "measure: false\njobs: [{name: l, kind: links, bytes: 1GiB, ranks: 12, cluster: topo.txt}]");
  const std::string fault = "cluster.degraded_links=[{link: nvlink, node: 1, index: 1, speed: 0.5}]";
  json({"regress", suite, "--label", "sound"});
  json({"regress", suite, "--baseline", "sound"});
  EXPECT_THAT(run({"regress", suite, fault, "--baseline", "sound"}).out, Mentions("GPU 1 of node 1", "1 of 1"));
  EXPECT_THAT(run({"regress", suite, fault}).out, Mentions("GPU 1 of node 1", "1 of 1"));
}

TEST_F(Commands, ASlowNicGetsOneVerdictUnderItsOwnNumber) {
  const std::string suite =
      folder.write("suite.yaml", "measure: false\njobs: [{name: l, kind: links, bytes: 1GiB, ranks: 32}]");
  for (const auto& [count, index, name] : {std::tuple{32, 21, "NICs 20-23"}, {4, 3, "NIC 3"}}) {
    const Value verdicts =
        json({"regress", suite, fmt::format("cluster.nic={{count: {}, bandwidth: 100Gb/s}}", count),
              fmt::format("cluster.degraded_links=[{{link: nic, node: 2, index: {}, speed: 0.1}}]", index)},
             1)["verdicts"];
    ASSERT_EQ(verdicts.size(), 1);
    EXPECT_EQ(verdicts.items()[0]["link"].text(), name);
  }
}

TEST_F(Commands, SweepsAreComparedSizeBySize) {
  const std::string large = "1073741824 268435456 float sum -1 4000 268.4 469.8 0\n";
  const auto import = [&](const std::string& rows, const std::string& op = "all_reduce") {
    json({"import", folder.write("a.log", rows), "op=" + op, "ranks=8"});
    return json({"compare", "1", "last"});
  };
  const std::string small = "1024 256 float sum -1 10.0 0.1 0.2 0\n";
  import(small + large);
  EXPECT_THAT(import("1024 256 float sum -1 14.0 0.1 0.1 0\n" + large)["cause"].text(),
              Mentions("40% more time at 1 KiB"));
  const Value part = import(small);
  EXPECT_EQ(part["first_s"], part["second_s"]);
  EXPECT_THAT(part["cause"].text(), Mentions("1 size in common", "agree"));
  EXPECT_THAT(import(small + large, "broadcast")["cause"].text(), Mentions("different collectives", "broadcast"));
}

TEST_F(Commands, ANumberIsALabelUnlessARunHasThatId) {
  for (const char* label : {"20261225", "1"}) json({"sim", "all-gather", "--label", label});
  EXPECT_EQ(json({"runs", "show", "20261225"})["id"].integer(), 1);
  const Finished both = run({"runs", "show", "1"});
  EXPECT_THAT(both.out, HasSubstr("Run 1:"));
  EXPECT_THAT(both.err, HasSubstr("label of run 2"));
}

TEST_F(Commands, WhatCannotRunOrBePredictedIsNotStored) {
  const std::string suite =
      folder.write("suite.yaml", "jobs: [{name: a, op: all_reduce, bytes: 8, sweep: {ranks: [2, 300]}}]");
  EXPECT_THAT(run({"regress", suite}).err, Mentions("a ranks=300", "256"));
  EXPECT_THAT(run({"import", "data/measurements/aws-p5.json", "cluster.nodes=1"}).err, Mentions("too few devices"));
  EXPECT_TRUE(stored().empty());
}

}  // namespace
}  // namespace meshwright::testing
