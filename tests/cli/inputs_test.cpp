#include <fmt/core.h>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "tests/support/errors.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

// Jobs and files as people really write them, through the command line.
namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;
using Words = std::vector<std::string>;

Value answer(Words words, const std::string& input = "") {
  words.insert(words.end(), {"--json", "--no-store"});
  const Finished finished = run_meshwright(words, input);
  EXPECT_EQ(finished.status, 0) << finished.err;
  return finished.json();
}

std::string refusal(const Words& words, const std::string& input = "") {
  const Finished finished = run_meshwright(words, input);
  EXPECT_EQ(finished.status, 2) << finished.err;
  return finished.err;
}

std::string repeated(std::string_view piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

TEST(Overrides, MeanTheSameBeforeAndAfterTheirPreset) {
  for (const auto& [preset, key] : {std::pair{"cluster=dgx-a100", "cluster.nic.count=1"},
                                    {"framework=nanotron", "framework.microbatch_overhead=1s"},
                                    {"model=llama-3.2-1b", "model.num_hidden_layers=2"}}) {
    const auto time_s = [](const Words& changes) {
      Words words = {"sim", "-"};
      words.insert(words.end(), changes.begin(), changes.end());
      return answer(words, "{model: gpt2, gpus: 16, batch: {seq: 512}}")["time_s"].number();
    };
    EXPECT_EQ(time_s({key, preset}), time_s({preset, key})) << key;
    EXPECT_NE(time_s({key, preset}), time_s({preset})) << key;
  }
}

TEST(Overrides, PutAKeyUnderAWordThatItReplaces) {
  const auto hash = [](const char* given, const char* change) {
    return answer({"plan", "model=gpt2", given, change})["plan_hash"];
  };
  EXPECT_EQ(hash("recompute=none", "recompute.layers=1"), hash("recompute={}", "recompute={layers: 1}"));
}

TEST(DoubtfulInput, StillRunsAndIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"batch.global=", "batch.global has no value"},
      {"cluster.nic.bandwidth=400", "nic.bandwidth is 400 without a unit"},
      {"cluster.nvlink.bandwidth=450", "nvlink.bandwidth is 450 without a unit"},
      {"cluster.nic.latency=2", "nic.latency is 2 without a unit"},
      {"cluster.slow_devices=[{rank: 9, slowdown: 2}]", "rank 9 changes nothing"},
      {"cluster.device={name: X1, tflops: {bf16: 500}}", "same shares of peak as those of dgx-h100"},
      {"cluster.degraded_links=[{link: nvlink, node: 3, speed: 50%}]", "nvlink of node 3 changes nothing"},
      {"cluster.degraded_links=[{link: nic, node: 0, speed: 50%}]", "the job does not use the network"},
      {"cluster.degraded_links=[{link: loopback, node: 0, speed: 50%}]", "the cluster has no such link"},
      {"cluster.gloo.hop=1ms", "cluster.gloo changes nothing"},
      {"cluster.network.oversubscription=4", "oversubscription changes nothing"}};
  for (const auto& [change, warning] : cases) {
    const Finished finished = run_meshwright({"sim", "model=gpt2", change, "--no-store"});
    EXPECT_EQ(finished.status, 0) << change;
    EXPECT_THAT(finished.err, HasSubstr(warning));
  }
  for (const std::string& preset : bundled_names("clusters"))
    EXPECT_EQ(run_meshwright({"sim", "model=gpt2", "cluster=" + preset, "--no-store"}).err, "") << preset;
}

TEST(TwoPredictions, NameTheRankThatWasSlowed) {
  const TemporaryFolder folder;
  for (const char* slowdown : {"1", "1.15"}) {
    run_meshwright({"sim", "model=llama-3.2-1b", "gpus=8", "--db", folder / "runs.db",
                    fmt::format("cluster.slow_devices=[{{rank: 5, slowdown: {}}}]", slowdown)});
  }
  EXPECT_EQ(run_meshwright({"compare", "1", "2", "--json", "--db", folder / "runs.db"}).json()["slow_rank"].integer(),
            5);
}

TEST(PastedJobs, MayHoldCharactersThatJsonWritesAsPairs) {
  const Finished finished =
      run_meshwright({"sim", "-"}, R"({"name": "\ud83e\udd17", "op": "all_reduce", "bytes": 64, "ranks": 2})");
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_THAT(finished.out, HasSubstr("\xf0\x9f\xa4\x97"));
}

TEST(PastedJobs, ReadLikeCleanOnes) {
  const std::string clean = R"({"op": "all_reduce", "bytes": 64, "ranks": 4})";
  const Value hash = answer({"plan", "-"}, clean)["plan_hash"];
  for (const std::string& text : {"```json\n" + clean + "\n```\n", "// ours\n" + clean, clean + repeated(" ", 1 << 20),
                                  "op: all_reduce\nbytes: 64\nranks: 4" + repeated(" ", 1 << 20)}) {
    EXPECT_EQ(answer({"plan", "-"}, text)["plan_hash"], hash);
  }
  EXPECT_THAT(refusal({"plan", "-"}, "batch:\n\tglobal: 4\n  seq: 8\n"), HasSubstr("line 2 is indented with a tab"));
}

TEST(Logs, MayHaveBeenThroughASpreadsheet) {
  const TemporaryFolder folder;
  const auto results = [&](const std::string& row) {
    return answer({"import", folder.write("a.log", row + "\n"), "op=all_reduce", "ranks=2"})["results"];
  };
  const Value clean = results("1024 256 float sum -1 33.25 0.03 0.03 0 33.1 0.03 0.03 0");
  EXPECT_DOUBLE_EQ(clean.items().at(0)["time_s"].number(), 33.25e-6);
  EXPECT_EQ(results("1024 256 float sum -1 33,25 0,03 0,03 0 33,1 0,03 0,03 0"), clean);
  EXPECT_EQ(results("1024;256;\"float\";sum;-1;33,25;0,03;0,03;0;33,1;0,03;0,03;0"), clean);
  EXPECT_EQ(results("1024,256,float,sum,-1,33.25,0.03,0.03,0,33.1,0.03,0.03,0"), clean);
  EXPECT_THAT(refusal({"import", folder.write("a.log", "1024;256;float;sum;-1;3,325;0,03;0,03;0\n")}),
              HasSubstr("a.log:1"));
}

TEST(TrainJobs, TakeYesAndNoForFlags) {
  EXPECT_EQ(answer({"plan", "model=gpt2", "recompute=Yes", "parallel.offload=off"})["plan_hash"],
            answer({"plan", "model=gpt2", "recompute=full"})["plan_hash"]);
}

TEST(ModelConfigs, IgnoreTheLetterCaseOfNames) {
  const Words job = {"plan", "model=llama-3.2-1b", "model.num_hidden_layers=1", "data.steps=1"};
  Words shouted = job;
  shouted.insert(shouted.end(), {"model.hidden_act=SiLU", "model.rope_scaling.rope_type=' Llama3'"});
  EXPECT_EQ(answer(shouted)["plan_hash"], answer(job)["plan_hash"]);
}

TEST(TrainJobs, TakeTheirPipelineRanksFromCutsOrAScheduleFile) {
  const TemporaryFolder folder;
  const std::vector<std::pair<std::string, int>> cases = {
      {"{split_spec: {transformer.h.3: END, transformer.h.7: END}}", 3},
      {"{split_spec: [3, 3, 3, 3]}", 4},
      {"{split_spec: [3, 3, 3, 3], schedule: zb-v}", 2},
      {"{split_spec: transformer.h}", 1},
      {fmt::format("{{schedule: {}}}", folder.write("s.csv", "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n")), 2}};
  for (const auto& [pipeline, ranks] : cases)
    EXPECT_EQ(answer({"plan", "model=gpt2", "pipeline=" + pipeline})["ranks"].integer(), ranks) << pipeline;
}

TEST(TrainJobs, HaveNoBubbleWithoutAPipeline) {
  for (const std::string layout : {"{tp: 4}", "{dp: 16, zero: 3}", "{dp: 16, zero: 1}"})
    EXPECT_LT(answer({"sim", "model=llama-3.2-1b", "parallel=" + layout})["bubble"].number(), 0.02) << layout;
}

TEST(TrainJobs, TakeTheirModelAndStepsFromTheirFiles) {
  const std::string folder = "tests/exec/training/qwen3";
  const Value run = answer({"run", "batch={global: 4, seq: 7}", "data.weights=" + folder,
                            "data.tokens=" + folder + "/tokens/ids.safetensors", "--backend", "cpu"});
  EXPECT_EQ(run["losses"].size(), 4);
}

TEST(TrainJobs, AreToldWhichTargetTakesThem) {
  EXPECT_THAT(refusal({"export", "model=gpt2", "framework=nanotron"}), HasSubstr("nanotron has no target"));
  EXPECT_THAT(refusal({"export", "model=gpt2", "parallel.pp=2", "framework=deepspeed"}), HasSubstr("--to megatron"));
}

TEST(TrainJobs, OfDifferentBatchesCompareByTokensASecond) {
  const Finished finished = run_meshwright({"sim", "model=gpt2", "gpus=2", "--no-store", "--vs", "gpus=1"});
  EXPECT_THAT(finished.out, HasSubstr("fewer tokens per second, on 1 GPU in place of 2, each with"));
}

TEST(TrainJobs, ThatFailCompareByGoodput) {
  const std::string budget = "budget={tokens: 1B, failures: {mtbf: 1000h, restart: 1min}}";
  EXPECT_THAT(run_meshwright({"sim", "model=gpt2", budget, "--no-store", "--vs", "gpus=2"}).out, HasSubstr("goodput"));
  EXPECT_THAT(run_meshwright({"sweep", "model=gpt2", budget, "--vary", "gpus=1,2"}).out, HasSubstr("goodput"));
}

TEST(TrainJobs, AreToldWhatTheirFrameworkCannotRun) {
  const Words job = {"sim", "model=llama-3-8b", "gpus=8", "batch={global: 8, seq: 8192}"};
  for (const std::string framework : {"nanotron", "fsdp", "paddle"}) {
    Words words = job;
    words.push_back("framework=" + framework);
    const Value remedy = answer(words)["remedy"];
    for (const Value& change : remedy["changes"].items()) words.push_back(change.text());
    const Value changed = answer(words);
    EXPECT_TRUE(changed["fits"].flag()) << framework;
    EXPECT_THAT(to_json(changed["notes"]), ::testing::Not(HasSubstr("cannot run"))) << framework;
  }
  EXPECT_THAT(to_json(answer({"plan", "model=gpt2", "framework=nanotron", "parallel={dp: 2, zero: 3}"})["notes"]),
              HasSubstr("nanotron cannot run this choice of parallel.zero"));
}

TEST(PipelineJobs, KeepTheirLimitForAutoAlone) {
  const std::string job = "{stages: 4, microbatches: 8, max_activations: 2}";
  EXPECT_EQ(answer({"sim", "-", "schedule=auto"}, job)["peak_activations"].number(), 2);
  EXPECT_THAT(run_meshwright({"sim", "-", "schedule=gpipe"}, job).out, Mentions("at most 8", "only schedule auto"));
}

TEST(Refusals, NameThePlaceAndAWayOut) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"dst: R\ncheckpoint: absent", "input:2: checkpoint: there is no file or folder absent"},
      {"stages: 2\nmicrobatches: 2\ntimes: {forward: 0,6ms}",
       "input:3: times.forward: found 0,6ms; write decimals with"},
      {"model: gpt2\ntp: 2", "input:2: tp: unknown key; did you mean 'parallel.tp'?"},
      {"model: gpt2\nparallel:\n  pp: 40", "input:3: parallel.pp: 40 stages"},
      {"model: mixtral-8x7b\nparallel: {tp: 2, ep: 8}", "as would parallel.dp 4"},
      {"model: gpt2\ngpus: 16\ncluster:\n  nodes: 1", "input:4: cluster.nodes: too few devices"},
      {"shape: [64]\nmesh: 16\nsrc: S0\ndst: R\ncluster: {nic: {count: 0}}", "input:5: cluster.nic.count: no route"}};
  for (const auto& [job, message] : cases) EXPECT_THAT(refusal({"plan", "-"}, job), HasSubstr(message));
}

TEST(Outputs, NeverReplaceAnInput) {
  const TemporaryFolder folder;
  const std::string job = folder.write("job.yaml", "{op: all_reduce, bytes: 64, ranks: 2}");
  const std::string cluster = folder.write("ours.yaml", "preset: ideal"), database = folder / "runs.db";
  ASSERT_EQ(run_meshwright({"sim", job, "--db", database}).status, 0);
  for (const Words& words :
       {Words{"plan", job, "-o", job}, Words{"sim", job, "cluster=" + cluster, "--trace", cluster},
        Words{"run", job, "--trace", job}, Words{"sim", job, "--db", database, "--trace", database}}) {
    EXPECT_THAT(refusal(words), HasSubstr("would overwrite"));
  }
}

TEST(Outputs, AreUtf8WhateverANameIs) {
  const TemporaryFolder folder;
  const std::string job = folder.write("\xe9t\xe9.yaml", "{op: all_reduce, bytes: 64, ranks: 2}");
  ASSERT_EQ(run_meshwright({"sim", job, "--label", "déjà", "--db", folder / "runs.db"}).status, 0);
  EXPECT_THAT(run_meshwright({"runs", "list", "--json", "--db", folder / "runs.db"}).out, Mentions("été", "déjà"));
}

TEST(Limits, RefuseWhatWouldTakeManyGigabytes) {
  const TemporaryFolder folder;
  for (const std::string& job :
       Words{"{kind: links, bytes: 1GiB, ranks: 1048576}", "{op: all_reduce, bytes: 8..1PiB, ranks: 1048576}",
             "{shape: [4], src: {mesh: [0], placements: R}, dst: {mesh: [300000], placements: R}}",
             "{shape: [4], src: {mesh: 16384, placements: P}, dst: {mesh: 16383, placements: P}}",
             "{model: llama-3-8b, batch: {global: 25000}}", "{flows: [" + repeated("1,", 5'000'001) + "1]}",
             "schedule: " + folder.write("blank.csv", repeated("\n", 5'000'001))}) {
    EXPECT_THAT(refusal({"sim", "-"}, job), HasSubstr("the limit is")) << job.substr(0, 80);
  }
}

TEST(Limits, ALongPlanSaysThatItWasNotVerifiedInFull) {
  EXPECT_TRUE(answer({"plan", "model=gpt2", "batch.global=2"})["verified"].flag());
  EXPECT_FALSE(answer({"plan", "model=gpt2", "batch.global=8000"})["verified"].flag());
  EXPECT_THAT(refusal({"run", "model=gpt2", "batch.global=18000", "--compute", "timed"}),
              HasSubstr("too long to verify"));
}

TEST(LinkTests, ReportEachLinkWhenRun) {
  EXPECT_EQ(answer({"run", "kind=links", "bytes=4KiB", "ranks=2", "--backend", "cpu"})["link_times"].size(), 2);
}

TEST(Limits, HoldForTopologiesAndLogs) {
  const TemporaryFolder folder;
  const std::string deep =
      "<system><cpu>" + repeated("<pci class='0x03'>", 100) + repeated("</pci>", 100) + "</cpu></system>";
  EXPECT_THAT(refusal({"sim", "all-gather", "cluster=" + folder.write("deep.xml", deep)}),
              HasSubstr("nested too deeply"));
  EXPECT_THAT(refusal({"import", "/dev/zero"}), HasSubstr("not a text file"));
}

TEST(PastedPlans, ReadLikeCleanOnes) {
  const TemporaryFolder folder;
  const Value hash = answer({"plan", "all-gather", "-o", folder / "plan.json"})["plan_hash"];
  const std::string plan = read_file(folder / "plan.json");
  for (const std::string& text : {"// ours\n" + plan, "```json\n" + plan + "\n```\n"})
    EXPECT_EQ(answer({"sim", "-"}, text)["plan_hash"], hash);
}

TEST(PastedTopologies, ReadLikeCleanOnes) {
  const TemporaryFolder folder;
  const auto time_on = [&](const std::string& text) {
    return answer({"sim", "op=all_reduce", "bytes=1GiB", "ranks=2", "cluster=" + folder.write("topo", text)})["time_s"];
  };
  const std::string xml = "<system>\n<cpu><pci class='0x03'/><pci class='0x03'/></cpu>\n</system>\n";
  EXPECT_EQ(time_on("$ cat topo.xml\n" + xml + "$ \n"), time_on(xml));
  for (const char* tag : {"0: ", "[1,0]<stdout>:"}) {
    EXPECT_EQ(time_on(fmt::format("{0} GPU0 GPU1\n{0}GPU0 X NV2\n{0}GPU1 NV2 X\n", tag)),
              time_on("GPU0 GPU1\nGPU0 X NV2\nGPU1 NV2 X\n"));
  }
}

}  // namespace
}  // namespace meshwright::testing
