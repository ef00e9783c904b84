#include "model/base/bundled.h"
#include "model/base/document.h"
#include "tests/support/errors.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

// What a new user is told about a mistake.
namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<std::string>;

Value simulated(Words words) {
  words.insert(words.begin(), {"sim", "--json", "--no-store"});
  const Finished finished = run_meshwright(words);
  EXPECT_EQ(finished.status, 0) << finished.err;
  return finished.json();
}

TEST(IdleKeys, ChangeNothingAndTheAnswerSaysSo) {
  const Words dense = {"model=llama-3.2-1b", "model.num_hidden_layers=1", "batch.seq=512"};
  const Words sparse = {"model=mixtral-8x7b", "model.num_hidden_layers=1", "batch.seq=512"};
  const std::vector<std::tuple<Words, std::string, std::string>> cases = {
      {dense, "moe.dispatcher=deepep", "moe changes nothing"},
      {dense, "recompute.modules=[moe_act]", "moe_act in recompute.modules"},
      {dense, "recompute.modules=[mla_up_proj]", "no MLA"},
      {dense, "parallel.offload_activations.modules=[expert_fc1]", "expert_fc1 in parallel.offload_activations"},
      {dense, "cuda_graphs=[moe_router]", "moe_router in cuda_graphs"},
      {dense, "parallel.sequence_parallel=true", "parallel.tp is 1"},
      {dense, "parallel.cp_comm=all_to_all", "parallel.cp is 1"},
      {dense, "pipeline.split_spec=even", "only one stage"},
      {dense, "pipeline.max_activations=3", "only the schedule auto"},
      {dense, "batch.documents=4096", "batch.documents changes nothing"},
      {dense, "framework.fp8_parameters=true", "the precision is bf16"},
      {dense, "framework.release=2040-01", "counts as the newest"},
      {dense, "cluster.device.kernels={matmul: [{dtype: bfloat16, shape: [1, 512, 512, 512], tflops: 1}]}",
       "cluster.device.efficiency"},
      {sparse, "recompute.modules=[shared_experts]", "no shared experts"},
      {sparse, "recompute.modules=[mlp]", "no dense MLP"},
      {sparse, "moe.imbalance=2", "parallel.ep is 1"},
      {sparse, "moe.dispatcher=deepep", "parallel.ep is 1"},
      {sparse, "cuda_graphs=[mlp]", "mlp in cuda_graphs"}};
  for (auto [job, change, note] : cases) {
    const Value before = simulated(job);
    job.push_back(change);
    const Value after = simulated(job);
    EXPECT_THAT(to_json(before["notes"]), Not(HasSubstr(note)));
    EXPECT_THAT(to_json(after["notes"]), HasSubstr(note));
    EXPECT_EQ(after["time_s"], before["time_s"]) << change;
    EXPECT_EQ(after["peak_bytes"], before["peak_bytes"]) << change;
  }
}

TEST(IdleKeys, AreNamedUnderVsToo) {
  EXPECT_THAT(run_meshwright({"sim", "model=gpt2", "--no-store", "--vs", "moe.overlap=true"}).out,
              HasSubstr("moe changes nothing"));
  EXPECT_THAT(run_meshwright({"plan", "all-gather", "--label", "first"}).err, HasSubstr("--label changes nothing"));
}

TEST(IdleKeys, AreNamedBySearchSweepAndExport) {
  EXPECT_THAT(run_meshwright({"search", "model=gpt2", "gpus=2", "moe.imbalance=2"}).out,
              HasSubstr("moe changes nothing"));
  EXPECT_THAT(run_meshwright({"sweep", "model=gpt2", "--vary", "moe.imbalance=1,2"}).out,
              HasSubstr("moe changes nothing"));
  const Words job = {"export", "model=llama-3.2-1b", "gpus=2", "parallel.zero=3", "--to", "deepspeed"};
  EXPECT_THAT(run_meshwright(job).err, Not(HasSubstr("mtp")));
  Words with_key = job;
  with_key.emplace_back("mtp=1");
  EXPECT_THAT(run_meshwright(with_key).err, HasSubstr("mtp is not in these settings"));
}

TEST(Mistakes, ABareNumberInAnUnlikelyUnitIsDoubted) {
  for (const std::string change :
       {"cluster.network.uplink=400", "cluster.nccl.call=10", "cluster.nccl.tuner_nic=50", "cluster.disk.shared=10",
        "framework.op_issue=5", "framework.bucket_bytes=40", "cluster.device.tflops.bf16=989e12"}) {
    EXPECT_THAT(run_meshwright({"plan", "model=gpt2", change}).err,
                HasSubstr("warning: " + change.substr(0, change.find('='))));
  }
}

TEST(Mistakes, AreAnsweredWithWhatWasMeant) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"sim", "model=gpt2", "cluster=h100"}, "did you mean 'dgx-h100'?"},
      {{"sim", "model=gpt2", "framework=megatron"}, "did you mean 'megatron-core' or"},
      {{"sim", "model=gpt2", "attention=flash_attention_2"}, "did you mean 'flash'?"},
      {{"sim", "model=gpt2", "parallel.vpp=2"}, "did you mean 'pipeline.chunks'?"},
      {{"sim", "model=gpt2", "seq_len=512"}, "did you mean 'batch.seq'?"},
      {{"sim", "model=gpt2", "activation_checkpointing=full"}, "did you mean 'recompute'?"},
      {{"sim", "model=gpt2", "parallel.zero=stage3"}, "0, 1, 2, 3"},
      {{"sim", "model=gpt2", "optimizer=muon"}, "a map with the keys kind,"},
      {{"sim", "model=gpt2", "--tp", "2"}, "parallel.tp=4"},
      {{"sim", "llama-3.2-1b"}, "model=llama-3.2-1b"},
      {{"sim", "tests/exec/training/qwen3"}, "is a model, not a job"},
      {{"sim", "tests/exec/training/qwen3/config.json"}, "is a model, not a job"},
      {{"sim", "model=meta-llama/Meta-Llama-3-8B"}, "did you mean 'llama-3-8b'?"},
      {{"search", "model=gpt2", "gpus=4", "parallel.ep=2"}, "the model has no experts"},
      {{"sim", "model=gpt2", "budget={tokens: 1B, failures: {mtbf: 1000h, restart: 1min}}", "cluster.disk.shared=10"},
       "cluster.disk:"},
      {{"simulate", "model=gpt2"}, "did you mean 'sim'?"}};
  for (const auto& [words, advice] : cases) {
    const Finished finished = run_meshwright(words);
    EXPECT_EQ(finished.status, 2) << words.back();
    EXPECT_THAT(finished.err, HasSubstr(advice));
  }
}

TEST(Mistakes, ALayoutThatTheFrameworkCannotRunNamesWhatItCan) {
  const Words job = {"model=gpt2", "gpus=2", "framework={preset: fsdp, supports: {zero: [2, 3]}}"};
  EXPECT_THAT(to_json(simulated(job)["notes"]), HasSubstr("parallel.zero; it takes 2, 3."));
}

TEST(Mistakes, AClustersJobIsRefusedBeforeItsRanksStartOnOneMachine) {
  const Finished finished =
      run_meshwright({"run", "op=all_reduce", "bytes=1TiB", "ranks=256", "--backend", "cpu", "--no-store"});
  EXPECT_EQ(finished.status, 3);
  EXPECT_THAT(finished.err, Mentions("ranks 0-255 need 512 TiB", "`sim`"));
}

TEST(NextSteps, SearchOffersAnExportOnlyIfItWorks) {
  const TemporaryFolder folder;
  const std::string best = folder / "best.yaml";
  for (const std::string framework : {"megatron-core", "torchtitan", "nanotron"}) {
    const Finished found =
        run_meshwright({"search", "model=gpt2", "gpus=1", "framework=" + framework, "--top", "1", "-o", best});
    const bool offered = found.out.find("gives it to your framework") != std::string::npos;
    EXPECT_EQ(offered, framework == "megatron-core") << found.out;
    EXPECT_EQ(offered, run_meshwright({"export", best}).status == 0) << found.out;
  }
}

TEST(Examples, OfTrainingFitAndHaveNoIdleKeys) {
  for (const std::string& name : bundled_names("examples")) {
    if ((*bundled_document("examples", name))["kind"].text() != "train") continue;
    const Value answer = simulated({name});
    EXPECT_TRUE(answer["fits"].flag()) << name;
    EXPECT_THAT(to_json(answer["notes"]), Not(HasSubstr("changes nothing"))) << name;
  }
}

TEST(TwoPredictions, DoNotBlameHostTimeThatKernelsHide) {
  const TemporaryFolder folder;
  const auto compared = [&](const char* change) {
    run_meshwright({"sim", "model=llama-3-8b", "model.num_hidden_layers=4", "batch={global: 4, seq: 8192}", "--db",
                    folder / "runs.db", "--label", "both", "--vs", change});
    const Value runs = run_meshwright({"runs", "list", "--json", "--db", folder / "runs.db"}).json()["runs"];
    const auto id = [&](int index) { return std::to_string(runs.items().at(index)["id"].integer()); };
    const Value comparison = run_meshwright({"compare", id(1), id(0), "--json", "--db", folder / "runs.db"}).json();
    for (const Value& kind : comparison["kinds"].items()) {
      if (kind["name"].text() == "host_time") return kind["second"]["own_s"].number() / comparison["second_s"].number();
    }
    return 0.0;
  };
  EXPECT_LT(compared("framework.block_issue=5ms"), 0.02);
  EXPECT_GT(compared("framework.block_issue=1s"), 0.9);
}

TEST(SearchAdvice, SaysWhenTheFrameworkHasNoSuchModel) {
  const auto notes_for = [](const std::string& model) {
    return to_json(run_meshwright({"search", model, "model.num_hidden_layers=2", "framework=torchtitan", "gpus=2",
                                   "batch.global=2", "batch.seq=512", "--json"})
                       .json()["notes"]);
  };
  EXPECT_THAT(notes_for("model=gemma-3-27b"), HasSubstr("cannot be exported"));
  EXPECT_THAT(notes_for("model=llama-3-8b"), Not(HasSubstr("cannot be exported")));
}

TEST(LinkTests, TakeAHostsLoopbackAsOneLink) {
  const TemporaryFolder folder;
  const std::string suite = folder.write("suite.yaml", "jobs: [{name: l, kind: links, bytes: 4KiB, ranks: 4}]");
  // No tolerance at all: ranks that were held against each other would fail.
  const Finished finished = run_meshwright({"regress", suite, "tolerance=0", "--label", "first", "--backend", "cpu",
                                            "--iters", "1", "--db", folder / "runs.db"});
  EXPECT_EQ(finished.status, 0) << finished.out;
  EXPECT_THAT(finished.out, HasSubstr("The only link."));
}

}  // namespace
}  // namespace meshwright::testing
