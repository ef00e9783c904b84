#include "model/frameworks/export.h"

#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/frameworks/import.h"
#include "model/job/job.h"
#include "model/pipeline/schedule_csv.h"
#include "model/training/footprint.h"
#include "sim/predict/planning.h"
#include "sim/search/search.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"

namespace meshwright {
namespace {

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
  EXPECT_EQ(training_footprint(before.plan, before.cluster).reserved,
            training_footprint(after.plan, after.cluster).reserved);
}

Imported imported(const Value& job, const std::string& target) {
  const std::string text = exported(job, target);
  if (target == "megatron") return import_megatron(text, {"pretrain.sh"}, std::nullopt);
  if (target != "deepspeed") return import_torchtitan(text, {"exported"}, std::nullopt);
  // The JSON file has no place for these.
  Imported back = import_deepspeed(text, {"ds_config.json"}, std::nullopt, job["model"]);
  back.job.merge(Value::map({{"batch", Value::map({{"seq", job["batch"]["seq"]}})}, {"recompute", job["recompute"]}}));
  return back;
}

TEST(Exchange, MegatronArgumentsComeBackAsTheSameStep) {
  for (const Words& keys : std::vector<Words>{
           {"parallel={tp: 2, pp: 4, zero: 1, sequence_parallel: true}", "pipeline.chunks=2", "recompute.layers=1"},
           {"parallel={pp: 2, cp: 2, zero: 1, offload: true, order: [tp, cp, pp]}", "pipeline.split_spec=[20, 12]"},
           {"parallel={zero: 3, shard: 8}", "precision=fp8", "recompute=selective"},
           {"model=gpt2", "parallel={tp: 4, pp: 2}", "pipeline.chunks=7", "attention=unfused", "precision=fp16"},
           {"model=mistral-7b", "batch.seq=8192", "framework={overlap_reduce: false, fp32_gradients: false}"},
           {"model=qwen2.5-7b", "recompute=full", "gpus=12", "batch.global=12"},
           {"model=mixtral-8x7b", "parallel={ep: 4, pp: 2}"},
           {"model={preset: deepseek-v3, num_hidden_layers: 5}", "parallel.ep=16", "mtp=1"},
           {"model={model_type: gpt_oss, num_hidden_layers: 4}", "parallel.ep=8"},
           {"model={model_type: qwen2_moe, num_hidden_layers: 4}"},
           {"model={model_type: smollm3, num_hidden_layers: 4}"}}) {
    const Value job = job_of(keys);
    const Imported back = imported(job, "megatron");
    expect_same_step(job, back);
    EXPECT_THAT(back.not_modelled,
                ::testing::Each(::testing::AnyOf("--eval-interval 1000", ::testing::StartsWith("--no-"))));
  }
}

TEST(Exchange, TorchtitanFilesComeBackAsTheSameStep) {
  for (Words keys : std::vector<Words>{
           {"parallel={zero: 3, shard: 8}", "batch.micro=2", "recompute=full", "optimizer.clip=1"},
           {"parallel={tp: 2, pp: 2, cp: 2, zero: 1, sequence_parallel: true}", "pipeline.schedule=dualpipev"},
           {"parallel={zero: 3, offload: true}", "recompute.layers=8", "precision=fp8"},
           {"model=qwen3-30b-a3b", "parallel={zero: 3, ep: 8}"}}) {
    keys.emplace_back("framework=fsdp");
    const Value job = job_of(keys);
    expect_same_step(job, imported(job, "torchtitan"));
  }
}

/// Each entry is a key's values, of which an empty one leaves it out.
Value random_job(testing::Random& random, const std::vector<Words>& choices) {
  Words keys = {"gpus=8", "batch.global=16", "batch.seq=512"};
  for (const Words& values : choices) {
    if (const std::string& key = random.pick(values); !key.empty()) keys.push_back(key);
  }
  return job_of(keys);
}

TEST(Exchange, WhateverIsExportedComesBackWithTheSameTimeAndMemory) {
  const std::vector<Words> degrees = {{"", "parallel.tp=2"},
                                      {"parallel.sequence_parallel=true", "parallel.sequence_parallel=true", ""},
                                      {"", "", "parallel.cp=2"},
                                      {"", "batch.micro=2"},
                                      {"", "", "parallel.shard=2"}};
  const std::vector<Words> megatron = {
      {"model={preset: llama-3-8b, num_hidden_layers: 4}", "model={preset: qwen3-30b-a3b, num_hidden_layers: 4}"},
      {"", "model.hidden_size=1024", "model.vocab_size=32000"},  // sizes that it has no flavor for
      {"", "parallel.ep=2"},
      {"", "parallel.pp=2"},
      {"", "", "pipeline.chunks=2"},
      {"parallel.zero=0", "parallel.zero=1", "parallel.zero=1", "parallel.zero=2", "parallel.zero=3"},
      {"", "parallel.cp_comm=all_gather", "parallel.cp_comm=all_to_all"},
      {"", "recompute=full", "recompute=selective", "recompute={modules: [mlp, core_attn]}"},
      {"", "precision=fp8", "precision=mxfp8", "precision=fp8-blockwise", "precision=nvfp4"},
      {"", "framework.fp8_parameters=true", "framework.fp32_gradients=false", "framework.overlap_tensor=false",
       "framework.allocator=expandable", "framework.bucket_bytes=1GB"},
      {"", "loss=fused"},
      {"", "", "cuda_graphs=[attn]"},
      {"", "optimizer.moments=bf16", "optimizer.kind=muon"},
      {"", "moe.dispatcher=alltoall", "moe.dispatcher=hybridep"},
      {"", "moe.routing=balanced", "moe.routing=drop"},
      {"", "moe.kernels=sequential", "moe.kernels=fused"}};
  const std::vector<Words> titan = {
      {"framework=torchtitan"},
      {"model={preset: llama-3-8b, num_hidden_layers: 4}", "model={preset: qwen3-30b-a3b, num_hidden_layers: 4}"},
      {"", "parallel.ep=2"},
      {"", "parallel.pp=2"},
      {"", "", "pipeline.chunks=2"},
      {"parallel.zero=0", "parallel.zero=1", "parallel.zero=2", "parallel.zero=3"},
      {"", "recompute=full", "recompute=per_op"},
      {"", "", "precision=mxfp8"},
      {"", "loss=fused", "loss=chunked"},
      {"", "", "compile=true"},
      {"", "moe.routing=balanced", "moe.dispatcher=deepep"}};
  const std::vector<Words> deepspeed = {
      {"framework.preset=deepspeed"},
      {"model={preset: llama-3-8b, num_hidden_layers: 4}"},
      {"parallel.zero=0", "parallel.zero=1", "parallel.zero=2", "parallel.zero=3"},
      {"", "parallel.offload=true"},
      {"recompute=none", "recompute=full"},
      {"", "precision=fp16"},
      {"", "batch.micro=2"},
      {"", "framework.overlap_reduce=false", "framework.bucket_bytes=100MB", "framework.reuse_distance=0",
       "framework.live_parameters=3e8", "framework.prefetch_parameters=0"}};
  for (auto [target, choices] : {std::pair{"megatron", megatron},
                                 {"torchtitan-0.3", titan},
                                 {"torchtitan-0.4", titan},
                                 {"deepspeed", deepspeed}}) {
    if (target != std::string_view("deepspeed")) choices.insert(choices.end(), degrees.begin(), degrees.end());
    testing::for_all(15, [&, name = std::string(target), all = choices](testing::Random& random) {
      Value job;
      do job = random_job(random, all);
      while (error_of([&] { exported(job, name); }) != "(no error)");
      expect_same_step(job, imported(job, name));
    });
  }
}

TEST(Exchange, WhatSearchOffersCanBeExported) {
  for (const Words& keys :
       std::vector<Words>{{"framework=megatron-core"},
                          {"framework=megatron-lm"},
                          {"framework=fsdp"},
                          {"framework=paddle"},
                          {"framework=torchtitan"},
                          {"framework=deepspeed"},
                          {"framework=megatron-deepspeed"},
                          {"framework=fsdp",
                           "model={preset: qwen3-32b, num_hidden_layers: 28, hidden_size: 1024, intermediate_size: "
                           "3072, num_attention_heads: 16, tie_word_embeddings: true}"},
                          {"framework=paddle", "parallel.offload=true"},
                          {"framework=torchtitan", "parallel.offload=true"},
                          {"framework=megatron-core", "parallel.zero=3"},
                          {"lora.targets=[q_proj]"}}) {
    Value job = job_of(keys);
    for (const char* key : {"gpus=8", "batch.global=8"}) apply_override(job, key);
    const SearchResult result = search_layouts(job, {.top = 10});
    EXPECT_FALSE(result.best.empty()) << keys.front();
    const std::string target = usual_export_target(result.framework, job.contains("lora"));
    for (const std::vector<FoundLayout>& layouts : {result.best, result.front}) {
      for (const FoundLayout& layout : layouts)
        EXPECT_EQ(error_of([&] { exported(layout.job, target); }), "(no error)") << keys.front() << " " << layout.name;
    }
  }
}

TEST(Exchange, MegatronGetsWhatASoundRunNeeds) {
  const std::string text =
      exported(job_of({"model={preset: deepseek-v3, num_hidden_layers: 5}", "parallel.ep=16"}), "megatron");
  EXPECT_THAT(text, Mentions("flex", "deepep", "--moe-router-enable-expert-bias", "--moe-router-group-topk 4",
                             "--moe-aux-loss-coeff", "--clip-grad 1", "--train-iters", "--eval-interval"));
  EXPECT_THAT(error_of([] { exported(job_of({"model={model_type: gpt_neox, num_hidden_layers: 2}"}), "megatron"); }),
              Mentions("model", "gpt_neox"));
}

TEST(Exchange, MegatronFsdpIsToldTheTypeOfItsGradients) {
  EXPECT_THAT(exported(job_of({"parallel.zero=3"}), "megatron"), Mentions("--megatron-fsdp-main-grads-dtype fp32"));
}

TEST(Exchange, FineTuningEndsInFlags) {
  const Value job = job_of({"framework=deepspeed", "parallel.zero=3", "recompute=full",
                            "lora={rank: 16, alpha: 32, targets: [q_proj, v_proj]}"});
  EXPECT_THAT(exported(job, "accelerate"),
              Mentions("--num_processes 16", "\"stage\": 3", "--lora_r 16", "--lora_alpha 32",
                       "--lora_target_modules 'q_proj' 'v_proj'", "--gradient_checkpointing true"));
  EXPECT_THAT(exported(job_of({"framework=paddle", "parallel={zero: 2, offload: true}", "precision=fp16"}), "paddle"),
              Mentions("group_sharded_parallel", R"("level": "os_g", "offload": True)"));
  // Its second stage asserts that it offloads float16.
  EXPECT_THAT(error_of([] {
                exported(job_of({"framework=paddle", "parallel={zero: 2, offload: true}"}), "paddle");
              }),
              Mentions("parallel.offload", "fp16"));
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

}  // namespace
}  // namespace meshwright
