#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/frameworks/export.h"
#include "model/frameworks/import.h"
#include "model/job/job.h"
#include "model/pipeline/schedule_csv.h"
#include "sim/predict/planning.h"
#include "sim/search/search.h"
#include "tests/support/errors.h"

namespace meshwright {
namespace {

using ::testing::ElementsAre;
using testing::error_of;
using testing::Mentions;
using Words = std::vector<std::string>;

Value job_of(const Words& keys) {
  Value job = parse_document("{model: llama-3-8b, gpus: 16, batch: {global: 32, seq: 1024}}", {"job"});
  for (const std::string& key : keys) apply_override(job, key);
  return job;
}

std::string exported(const Value& job, std::string_view target) {
  const Planned planned = plan_on_cluster(job);
  return export_layout(planned.plan, planned.cluster, target).text;
}

void expect_same_step(const Value& job, const Imported& back) {
  SCOPED_TRACE(to_json(job) + to_json(back.job));
  const Planned before = plan_on_cluster(job), after = plan_on_cluster(back.job);
  EXPECT_EQ(before.plan.description.value()["parameters"], after.plan.description.value()["parameters"]);
  EXPECT_EQ(before.plan.description.value()["stages"], after.plan.description.value()["stages"]);
  EXPECT_EQ(SimulatedCost(before.cluster).step_seconds(before.plan),
            SimulatedCost(after.cluster).step_seconds(after.plan));
}

TEST(Exchange, MegatronArgumentsComeBackAsTheSameStep) {
  for (const Words& keys : std::vector<Words>{
           {"parallel={tp: 2, pp: 4, zero: 1, sequence_parallel: true}", "pipeline.chunks=2", "recompute.layers=1"},
           {"parallel={pp: 2, cp: 2, zero: 1, offload: true, order: [tp, cp, pp]}", "pipeline.split_spec=[20, 12]"},
           {"parallel={zero: 3, shard: 8}", "precision=fp8", "recompute=selective"},
           {"model=gpt2", "parallel={tp: 4, pp: 2}", "pipeline.chunks=7", "attention=unfused", "precision=fp16"},
           {"model=mistral-7b", "batch.seq=8192", "framework={overlap_reduce: false, fp32_gradients: false}"},
           {"model=qwen2.5-7b", "recompute=full"},
           {"model=qwen3-30b-a3b", "parallel={tp: 2, ep: 8, sequence_parallel: true}"},
           {"model=mixtral-8x7b", "parallel={ep: 4, pp: 2}"},
           {"model={preset: deepseek-v3, num_hidden_layers: 5}", "parallel.ep=16"}}) {
    const Value job = job_of(keys);
    const Imported back = import_megatron(exported(job, "megatron"), {"pretrain.sh"}, std::nullopt);
    expect_same_step(job, back);
    if (!keys.front().starts_with("model={preset: deepseek")) {
      EXPECT_THAT(back.not_modelled, ElementsAre());
    }
  }
}

TEST(Exchange, TorchtitanFilesComeBackAsTheSameStep) {
  for (Words keys : std::vector<Words>{
           {"parallel={zero: 3, shard: 8}", "batch.micro=2", "recompute=full", "optimizer.clip=1"},
           {"parallel={tp: 2, pp: 2, cp: 2, zero: 1, sequence_parallel: true}", "pipeline.schedule=dualpipev"},
           {"parallel.zero=2"},
           {"parallel={zero: 3, offload: true}", "recompute.layers=8", "precision=fp8"},
           {"model=qwen3-30b-a3b", "parallel={zero: 3, ep: 8}"}}) {
    keys.emplace_back("framework=fsdp");
    const Value job = job_of(keys);
    expect_same_step(job, import_torchtitan(exported(job, "torchtitan"), {"train.toml"}, std::nullopt));
  }
}

TEST(Exchange, WhatSearchOffersCanBeExported) {
  for (const std::string framework : {"megatron-core", "megatron-lm", "fsdp", "paddle"}) {
    const SearchResult result =
        search_layouts(job_of({"framework=" + framework, "gpus=8", "batch.global=8"}), {.top = 20});
    for (const std::vector<FoundLayout>& layouts : {result.best, result.front}) {
      for (const FoundLayout& layout : layouts)
        EXPECT_EQ(error_of([&] { exported(layout.job, usual_export_target(framework)); }), "(no error)") << layout.name;
    }
  }
}

TEST(Exchange, RefusesEveryKeyThatATargetLacks) {
  const Value job = job_of({"parallel={pp: 2, cp: 2, zero: 1, offload: true}", "pipeline.schedule=zb-h2", "lora.rank=8",
                            "lora.targets=[q_proj]"});
  const auto error = [&](std::string_view target) { return error_of([&] { exported(job, target); }); };
  EXPECT_THAT(error("megatron"), Mentions("pipeline.schedule", "zb-h2", "lora"));
  EXPECT_THAT(error("torchtitan"), Mentions("pipeline.schedule", "parallel.offload", "lora"));
  EXPECT_THAT(error_of([] { exported(job_of({"parallel.zero=1"}), "torchtitan"); }), Mentions("parallel.zero"));
  EXPECT_THAT(error("deepspeed"), Mentions("parallel.pp", "parallel.cp"));
  EXPECT_THAT(error("paddle"), Mentions("pipeline.schedule", "parallel.cp", "parallel.offload"));
  EXPECT_THAT(error("megatrom"), Mentions("--to", "megatron"));
}

TEST(Exchange, MegatronTakesALastNodeThatIsNotFull) {
  EXPECT_THAT(exported(job_of({"gpus=12", "batch.global=12"}), "megatron"), Mentions("--nnodes 2", "== 1 ? 4 : 8"));
}

TEST(Exchange, WritesDeepSpeedsBatchAndASchedule) {
  const Value config = parse_json(exported(job_of({"parallel={zero: 3, offload: true}"}), "deepspeed"), {});
  EXPECT_EQ(config["train_batch_size"].integer(),
            16 * config["train_micro_batch_size_per_gpu"].integer() * config["gradient_accumulation_steps"].integer());
  EXPECT_EQ(config["zero_optimization"]["offload_param"]["device"].text(), "cpu");
  const std::string csv = exported(job_of({"parallel.pp=4", "pipeline.schedule=zb-h1"}), "pytorch-csv");
  EXPECT_EQ(parse_schedule_csv(csv, "csv").rows, make_schedule({"zb-h1", 4, 8}).rows);
}

TEST(Exchange, LayerNamesStayText) {
  const Value job = job_of({R"(model={layers: [{name: 'a"+exit()+"', forward: 1ms, output: [4]},)"
                            "{name: b, forward: 1ms, output: [4]}]}",
                            "parallel.pp=2"});
  EXPECT_THAT(exported(job, "paddle"), Mentions(R"("a\"+exit()+\"": dist.SplitPoint.END)"));
}

constexpr std::string_view kScript = R"sh(#!/bin/bash
GPUS_PER_NODE=8
NODES=${NODES:-4}   # --num-layers 1 in a comment
export TP=2
LAUNCH=(--nproc_per_node $GPUS_PER_NODE --nnodes=$NODES --master_addr $(hostname -i))
MODEL=(
    --num-layers 24 --hidden-size $((16 * (60 + 68)))  # 2048
    --num-attention-heads 16 --seq-length 2048
)
REST="--micro-batch-size 2 \
      --global-batch-size 64 --tensor-model-parallel-size ${TP} --fp16"
echo "--hidden-size 7"
torchrun "${LAUNCH[@]}" pretrain_gpt.py "${MODEL[@]}" $REST \
    --pipeline-model-parallel-size 4 --decoder-last-pipeline-num-layers 3 \
    --data-path 'my data' --log-interval 10 2>&1 | tee log.txt
)sh";

TEST(Import, ReadsAShellScriptWithoutRunningIt) {
  const Imported imported = import_megatron(kScript, {"run.sh"}, std::nullopt);
  const Value& job = imported.job;
  EXPECT_EQ(job["gpus"].integer(), 32);
  EXPECT_EQ(job["model"]["hidden_size"].integer(), 2048);
  EXPECT_EQ(job["parallel"]["tp"].integer(), 2);
  EXPECT_EQ(to_json(job["pipeline"]["split_spec"]), "[7,7,7,3]");
  EXPECT_EQ(job["precision"].text(), "fp16");
  EXPECT_THAT(imported.not_modelled, ElementsAre("--data-path my data", "--log-interval 10"));
  EXPECT_EQ(plan_on_cluster(job).plan.ranks(), 32);
}

Imported import_after(const std::string& lines, const std::string& flags = "") {
  return import_megatron(lines +
                             "\npython a.py --num-layers $L --hidden-size 64 --num-attention-heads 4 "
                             "--seq-length 8 --micro-batch-size 1 --vocab-size 128 " +
                             flags,
                         {"run.sh"}, std::nullopt);
}

TEST(Import, TakesTheBranchThatTheShellWould) {
  for (const char* lines :
       {"M=7; if [ $M = 7 ]; then L=8; elif [ $M = 13 ]; then L=2; else L=3; fi",
        "M=13b; if [[ $M == 7* ]]; then L=2; elif [[ $M == 13* && ! -z $M ]]; then L=8; else L=3; fi",
        "M=b\ncase $M in\n a) L=2;;\n b|c) if false; then L=1; else L=8; fi\n ;;\n *) L=3\nesac",
        "L=8; F=false; if $F; then case a in a) L=2;; esac; fi", "L=8; [ $L -gt 9 ] && { L=1; L=2; }",
        "L=2; [ $L -ne 2 ] 2>&1 || L=8", "L=2; if (( L * 2 >= 4 )); then L=8; fi", ": ${L:=8}", "L=$1; L=${L:-${M:-8}}",
        "declare -a L=(8)", "L=$((2**3 % 10))", "cat <<'EOF' >f\nit's L=2\nEOF\nL=8",
        "L=8; if [ ! -d out ]; then mkdir out; fi"}) {
    const Imported imported = import_after(lines);
    EXPECT_EQ(imported.job["model"]["num_hidden_layers"].integer(), 8) << lines;
    EXPECT_THAT(imported.notes, ::testing::Each(::testing::Not(Mentions("Line")))) << lines;
  }
}

TEST(Import, SaysWhatTheScriptLeavesOpen) {
  const auto notes = [](const Imported& imported) { return to_json(Value::list(imported.notes)); };
  EXPECT_THAT(notes(import_after("L=8\nif [ -f big ]; then L=9; fi")), Mentions("Line 2", "-f big", "false"));
  EXPECT_THAT(notes(import_after("[ -z \"$L\" ] && L=8")), Mentions("Line 1", "$L", "true"));
  EXPECT_THAT(notes(import_after("L=8", "--lr 1 $MORE --bf16 $REST")), Mentions("$MORE", "$REST"));
  EXPECT_THAT(error_of([] { import_after("case $1 in a) L=2;; esac"); }), Mentions("$L is not set", "case $1"));
}

TEST(Import, ReadsSlurmAndDeepSpeed) {
  EXPECT_EQ(import_after("#SBATCH -N 4\n#SBATCH --gres=gpu:h100:8\nL=8").job["gpus"].integer(), 32);
  const Value job = import_after("L=8",
                                 "--num_nodes 2 --num_gpus 8 --deepspeed --zero-stage 1 "
                                 "--pipeline-model-parallel-size 2 --virtual-pipeline-model-parallel-size 4")
                        .job;
  EXPECT_EQ(job["gpus"].integer(), 16);
  EXPECT_EQ(job["parallel"]["zero"].integer(), 1);
  EXPECT_EQ(job["pipeline"]["chunks"].integer(), 4);
}

TEST(Import, ReadsOlderTorchtitanFilesWithAnyModel) {
  const Value job = import_torchtitan(
                        "[model]\nflavor = '1B'\n[training]\nbatch_size = 4\ntensor_parallel_degree = 2\n"
                        "[experimental]\npipeline_parallel_degree = 2",
                        {"a.toml"}, 8, "llama-3.2-1b")
                        .job;
  EXPECT_EQ(job["parallel"]["dp"].integer(), 2);
  EXPECT_EQ(job["batch"]["global"].integer(), 8);
  EXPECT_EQ(to_json(job["pipeline"]["split_spec"]), "[8,8]");
}

TEST(Import, RefusesBadTextByLine) {
  const auto megatron = [](const std::string& text) { return error_of([&] { import_megatron(text, {"run.sh"}, 8); }); };
  const auto titan = [](const std::string& text) { return error_of([&] { import_torchtitan(text, {"a.toml"}, 8); }); };
  EXPECT_THAT(megatron("python a.py \\\n --num-layers $1"), Mentions("run.sh:2", "--num-layers"));
  EXPECT_THAT(megatron("\nA='--num-layers"), Mentions("run.sh:2", "never closed"));
  EXPECT_THAT(megatron("ls"), Mentions("no Megatron arguments"));
  std::string doubling = "A=xx\n";
  for (int i = 0; i < 64; ++i) doubling += "A=$A$A\n";
  EXPECT_THAT(megatron(doubling), Mentions("grow past"));
  EXPECT_THAT(titan("[model]\nflavor = 8B"), Mentions("a.toml:2", "TOML"));
  EXPECT_THAT(titan("[model]\nflavor = '9B'"), Mentions("a.toml:2", "model.flavor", "8B"));
}

TEST(Import, FollowsTorchtitansDefaults) {
  const Imported imported = import_torchtitan(
      "[model]\nflavor = '8B'\n[parallelism]\npipeline_parallel_degree = 4\n[metrics]\nlog_freq = 5", {"a.toml"}, 16);
  EXPECT_EQ(to_json(imported.job["pipeline"]["split_spec"]), "[8,9,8,7]");
  EXPECT_EQ(imported.job["batch"]["global"].integer(), 32);
  EXPECT_EQ(imported.job["parallel"]["zero"].integer(), 1);
  EXPECT_THAT(imported.not_modelled, ElementsAre("metrics.log_freq = 5"));
}

}  // namespace
}  // namespace meshwright
