#include "model/training/planner.h"

#include <gmock/gmock.h>

#include "model/base/bundled.h"
#include "model/plan/flatten.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "model/training/footprint.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "sim/search/remedy.h"
#include "tests/model/training/random_job.h"

namespace meshwright {
namespace {

using ::testing::HasSubstr;
using testing::Random;
using testing::yaml;

constexpr double kLlama8b = 8'030'261'248;

Planned plan_with(const std::string& job, const std::vector<std::string>& changes = {}) {
  Value value = yaml(job);
  for (const std::string& change : changes) apply_override(value, change);
  return plan_on_cluster(value);
}

std::string refusal(const std::string& job) {
  try {
    plan_with(job);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

void expect_sound(const Value& job) {
  SCOPED_TRACE(to_json(job));
  const Planned planned = plan_on_cluster(job);
  EXPECT_EQ(find_fault(planned.plan), std::nullopt);
  const Value summary = to_value(predict(planned.plan, planned.cluster, {.trace = false}));
  double parts = 0;
  for (const Value& part : summary["breakdown"].items()) parts += part.number();
  EXPECT_NEAR(parts, summary["time_s"].number(), 1e-6 * parts);
}

double as_double(std::int64_t count) { return static_cast<double>(count); }

double matmul_flops(const Program& program) {
  double flops = 0;
  for (const ExecutedOp& executed : executed_ops(program)) {
    const auto* kernel = std::get_if<Kernel>(&executed.op->action);
    if (kernel != nullptr && kernel->work.kind == Work::Kind::kMatmul) flops += kernel->work.flops;
  }
  return flops;
}

TEST(TrainingPlan, VerifiesUnderRandomLayouts) {
  testing::for_all(80, [](Random& random) {
    Value job = Value::map({{"model", testing::random_llama(random)},
                            {"batch", Value::map({{"global", 12}, {"seq", random.between(5, 6)}})},
                            {"precision", random.pick(std::vector{"fp32", "bf16", "fp16"})}});
    testing::add_random_layout(random, job, 24);
    if (random.chance(0.3)) job.set("lora", yaml(random.chance() ? "{rank: 2}" : "{rank: 2, targets: all-linear}"));
    expect_sound(job);
  });
}

TEST(TrainingPlan, VerifiesForEveryFamilyAndFramework) {
  const std::string shared =
      "num_hidden_layers: 6, hidden_size: 32, intermediate_size: 48, num_attention_heads: 4, vocab_size: 101";
  const std::vector<std::string> models = {
      "{model_type: gpt2, n_layer: 6, n_embd: 32, n_head: 4, vocab_size: 101}", "{model_type: llama, " + shared + "}",
      "{model_type: mixtral, num_key_value_heads: 2, num_local_experts: 4, num_experts_per_tok: 2, " + shared + "}",
      "{preset: qwen3-30b-a3b, " + shared + "}", "{preset: deepseek-v3, num_key_value_heads: 4, " + shared + "}"};
  testing::for_all(80, [&](Random& random) {
    const int family = random.between(0, 4);
    Value job = Value::map({{"model", yaml(models[family])},
                            {"batch", Value::map({{"global", 8}, {"seq", 12}})},
                            {"attention", random.chance() ? "flash" : "unfused"},
                            {"precision", random.pick(std::vector{"bf16", "fp16", "fp8"})}});
    testing::add_random_layout(random, job, 24);
    job.set("framework", random.pick(bundled_names("frameworks")));
    Value& parallel = *job.find("parallel");
    parallel.set("cp", random.between(1, 4));
    // Ulysses, which some frameworks take by default, needs whole heads on each rank.
    if (4 / parallel["tp"].integer() % parallel["cp"].integer() != 0) parallel.set("cp_comm", "ring");
    if (family >= 2 && parallel["dp"].integer() % 2 == 0)
      parallel.merge(Value::map({{"ep", 2}, {"etp", random.chance() ? 1 : parallel["tp"]}}));
    if (random.chance(0.2)) job.set("lora", yaml("{targets: all-linear}"));
    expect_sound(job);
  });
}

TEST(TrainingPlan, VerifiesForNetworksGivenLayerByLayer) {
  testing::for_all(80, [](Random& random) {
    Value job = yaml(R"(
batch: {global: 12, seq: 8}
model:
  layers:
    - {name: mask, output: [micro, seq, seq], dtype: bool}
    - {name: encoder, parameters: 1000, forward: 1ms, output: [micro, seq, 16], activations: 1KiB}
    - {name: bias, aside: true, parameters: 10, output: [seq]}
    - {name: blocks, repeat: 7, reads: [mask, encoder, bias], parameters: 500, forward: 2ms, output: [micro, seq, 8]}
    - {name: pool, forward: 1ms, output: [micro]})");
    testing::add_random_layout(random, job, 24);
    job.find("parallel")->set("tp", 1);
    expect_sound(job);
  });
}

// The table of the ZeRO paper (arXiv 1910.02054), with 16-bit gradients.
TEST(TrainingPlan, StateFollowsTheZeroPaper) {
  const double expected[] = {16, 4 + 12.0 / 64, 2 + 14.0 / 64, 16.0 / 64};
  for (int zero = 0; zero < 4; ++zero) {
    const Planned planned =
        plan_with(fmt::format("{{model: llama-3-8b, framework: fsdp, parallel: {{dp: 64, zero: {}}}}}", zero));
    double state = 0;
    for (const Buffer& buffer : planned.plan.programs[0].buffers) {
      if (buffer.lifetime == Lifetime::kPersistent && buffer.kind != BufferKind::kActivation)
        state += as_double(buffer.bytes);
    }
    EXPECT_NEAR(state / kLlama8b, expected[zero], 1e-3) << zero;
  }
}

TEST(TrainingPlan, TrafficFollowsTheZeroPaper) {
  const double embedding = 128256.0 * 4096;  // its backward pass does not need its weights
  const double expected[] = {2 * kLlama8b, 2 * kLlama8b, 2 * kLlama8b, 3 * kLlama8b - embedding};
  for (int zero = 0; zero < 4; ++zero) {
    const Planned planned =
        plan_with(fmt::format("{{model: llama-3-8b, framework: fsdp, parallel: {{dp: 8, zero: {}}}}}", zero));
    EXPECT_NEAR(as_double(received_bytes(planned.plan)[0]) / (expected[zero] * 2 * 7 / 8), 1, 1e-4) << zero;
  }
}

// Table 2 of Korthikanti et al. (arXiv 2205.05198): bytes that a layer keeps, in units of seq x micro x hidden.
TEST(TrainingPlan, ActivationsFollowKorthikanti) {
  const double seq = 2048, hidden = 6144, scores = 5 * 64 * seq / hidden, tp = 8;
  const auto a_layer = [&](const std::vector<std::string>& changes) {
    double bytes[2] = {};
    for (int i = 0; i < 2; ++i) {
      const Planned planned = plan_with(
          fmt::format(
              "{{model: {{model_type: gpt2, n_layer: {}, n_embd: 6144, vocab_size: 1024, n_head: 64, n_positions: "
              "2048}}, attention: unfused, "
              "framework: {{preset: meshwright, dropout: true}}, batch: {{seq: 2048}}}}",
              8 << i),
          changes);
      for (const Buffer& buffer : planned.plan.programs[0].buffers) {
        if (buffer.kind == BufferKind::kActivation && buffer.lifetime == Lifetime::kTransient)
          bytes[i] += as_double(buffer.bytes);
      }
    }
    return (bytes[1] - bytes[0]) / 8 / (seq * hidden);
  };
  EXPECT_NEAR(a_layer({}), 34 + scores, 0.01);
  EXPECT_NEAR(a_layer({"parallel.tp=8"}), 10 + (24 + scores) / tp, 0.01);
  EXPECT_NEAR(a_layer({"parallel.tp=8", "parallel.sequence_parallel=true"}), (34 + scores) / tp, 0.01);
  EXPECT_NEAR(a_layer({"parallel.tp=8", "parallel.sequence_parallel=true", "recompute=selective"}), 34 / tp, 0.01);
  EXPECT_NEAR(a_layer({"recompute=full"}), 2, 0.01);
}

TEST(TrainingPlan, MatmulsAreSixOperationsAWeightAndToken) {
  const double multiplied = kLlama8b - 128256.0 * 4096 - 65 * 4096, tokens = 4 * 1024;
  for (const char* layout : {"{}", "{tp: 4, sequence_parallel: true}", "{pp: 4}", "{dp: 2, cp: 2, zero: 3}"}) {
    const Planned planned =
        plan_with(fmt::format("{{model: llama-3-8b, batch: {{global: 4, seq: 1024}}, parallel: {}}}", layout));
    double flops = 0;
    for (Rank rank = 0; rank < planned.plan.ranks(); ++rank) flops += matmul_flops(planned.plan.program_of(rank));
    EXPECT_NEAR(flops / (6 * multiplied * tokens), 1, 1e-9) << layout;
  }
}

TEST(TrainingPlan, EqualLayersTakeTheTextbookPipelineTime) {
  const Planned planned = plan_with(R"({cluster: ideal, framework: meshwright, parallel: {pp: 4}, batch: {global: 8},
      model: {layers: [{name: blocks, repeat: 8, parameters: 10, forward: 10ms, output: [1]}]}})");
  const Value summary = to_value(predict(planned.plan, planned.cluster));
  EXPECT_NEAR(summary["time_s"].number(), (8 + 4 - 1) * 2 * 0.030, 1e-4);
  EXPECT_NEAR(summary["bubble"].number(), 3.0 / 11, 1e-3);
}

TEST(TrainingPlan, AGlobalOutputGoesOnlyToTheStagesThatReadIt) {
  const Planned planned = plan_with(R"(
parallel: {pp: 3}
batch: {global: 2, seq: 100}
pipeline: {split_spec: {first: END, middle: END}, global_spec: mask}
model:
  layers:
    - {name: mask, output: [seq, seq], dtype: bool}
    - {name: first, parameters: 10, output: [8]}
    - {name: middle, parameters: 10}
    - {name: last, parameters: 10, reads: [mask]})");
  const Value global = planned.plan.description.value()["globals"].items().at(0);
  EXPECT_EQ(global["stages"], yaml("[2]"));
  EXPECT_EQ(global["bytes"].integer(), 100 * 100);
  const std::vector<std::int64_t> received = received_bytes(planned.plan);
  EXPECT_LT(received[1], 100);
  EXPECT_NEAR(as_double(received[2]), 2 * 100 * 100, 100);
}

TEST(TrainingPlan, SizeFollowsStagesNotRanks) {
  const Planned planned = plan_with(
      R"({model: llama-3.1-405b, batch: {global: 2048, seq: 8192}, pipeline: {schedule: interleaved, chunks: 8},
      parallel: {dp: 128, tp: 8, pp: 16, zero: 1, sequence_parallel: true}})");
  EXPECT_EQ(planned.plan.ranks(), 16384);
  EXPECT_EQ(planned.plan.programs.size(), 16U);
  for (const Program& program : planned.plan.programs) EXPECT_LT(program.ops().size(), 2000U);
}

TEST(TrainingAnswer, ARemedyFitsAndTakesTheTimeThatItSays) {
  for (const char* job : {"{model: llama-3-8b, parallel: {dp: 8}, batch: {global: 32, micro: 4}}",
                          "{model: llama-3-70b}", "{model: llama-2-7b, gpus: 1, batch: {global: 2, seq: 1024}}",
                          "{model: llama-3-70b, gpus: 1, batch: {global: 4, seq: 1024}}"}) {
    const Planned planned = plan_with(job);
    ASSERT_FALSE(training_footprint(planned.plan, planned.cluster).fits()) << job;
    const std::optional<Remedy> remedy = cheapest_remedy(planned.plan, planned.cluster);
    ASSERT_TRUE(remedy) << job;
    const Planned changed = plan_with(job, remedy->changes);
    const Value summary = to_value(predict(changed.plan, changed.cluster));
    EXPECT_TRUE(summary["fits"].flag()) << job;
    EXPECT_DOUBLE_EQ(summary["time_s"].number(), remedy->time_s) << job;
  }
}

TEST(TrainingAnswer, ARemedyAsksForFewGpus) {
  for (const auto& [model, most] : {std::pair{"model=llama-3-70b", 8}, {"model=llama-3.1-405b", 128}}) {
    const Planned planned = plan_with("{gpus: 8, batch: {global: 64, seq: 8192}}", {model});
    EXPECT_LE(cheapest_remedy(planned.plan, planned.cluster).value().ranks, most) << model;
  }
}

TEST(TrainingAnswer, MfuLeavesOutABackwardPassThatLoraSkips) {
  const auto flops = [](const std::vector<std::string>& changes) {
    return plan_with("{model: llama-3-8b}", changes).plan.description.value()["model_flops"].number();
  };
  EXPECT_NEAR(flops({"lora.targets=[lm_head]"}) / flops({}), 1.0 / 3, 1e-6);
}

TEST(TrainingJob, NamesTheKeyThatWasMeant) {
  EXPECT_THAT(refusal("{model: {preset: llama-3-8b, num_layers: 8}}"), HasSubstr("'num_hidden_layers'"));
  EXPECT_THAT(refusal("{model: {preset: llama-3-8b, n_embd: 512}}"), HasSubstr("'hidden_size'"));
  EXPECT_THAT(refusal("{model: gpt2, budget: {gpu_hour_price: 2}}"), HasSubstr("such as 15T"));
}

TEST(TrainingAnswer, GivesDaysAndCostForABudget) {
  const Planned planned =
      plan_with("{model: gpt2, gpus: 4, batch: {global: 4, seq: 1000}, budget: {tokens: 2B, gpu_hour_price: 3}}");
  const Value summary = to_value(predict(planned.plan, planned.cluster));
  EXPECT_NEAR(summary["days"].number(), 2e9 / summary["tokens_per_s"].number() / 86400, 1e-9);
  EXPECT_NEAR(summary["cost"].number(), summary["days"].number() * 24 * 4 * 3, 1e-6);
}

TEST(TrainingJob, RefusalsNameTheNearestValuesThatWork) {
  EXPECT_THAT(refusal("{model: llama-3-8b, parallel: {tp: 6}}"),
              HasSubstr("parallel.tp: 6 does not divide the 32 attention heads; 4 or 8 would"));
  EXPECT_THAT(refusal("{model: llama-3-8b, parallel: {dp: 8}, batch: {global: 100}}"),
              HasSubstr("96 or 104 would work, as would parallel.dp 5 or 10"));
  EXPECT_THAT(refusal("{model: mixtral-8x7b, parallel: {dp: 12, ep: 3}}"), HasSubstr("2 or 4 would work"));
  EXPECT_THAT(refusal("{model: llama-3-8b, parallel: {ep: 2}}"), HasSubstr("no experts"));
  EXPECT_THAT(refusal("{model: llama-3-8b, gpus: 12, parallel: {tp: 8}}"), HasSubstr("the next one is 16"));
  EXPECT_THAT(refusal("{model: llama-3-8b, lora: {targets: [q_prog]}}"), HasSubstr("did you mean 'q_proj'"));
  EXPECT_THAT(refusal("{model: llama-3-8b, pipeline: {global_spec: model.rotary}}"), HasSubstr("model.rotary_emb"));
  EXPECT_THAT(refusal("{model: llama-3-8b, framework: {overlap_reduse: true}}"), HasSubstr("overlap_reduce"));
  EXPECT_THAT(refusal("{model: llama-3-8b, parallel: {dp: 1000000, tp: 1000000, cp: 1000000, pp: 1000000}}"),
              HasSubstr("the limit"));
  EXPECT_THAT(refusal("{model: llama-3-8b, batch: {global: 500000}}"), HasSubstr("the limit"));
}

TEST(TrainingJob, PaddleNamesAreTheShardingStages) {
  EXPECT_EQ(plan_with("{model: gpt2, parallel: {dp: 2, zero: os_g}}")
                .plan.description.value()["layout"]["parallel"]["zero"]
                .integer(),
            2);
  EXPECT_EQ(plan_with("{model: gpt2, parallel: {dp: 2, zero: p_g_os, offload: true}}")
                .plan.description.value()["layout"]["parallel"]["offload"]
                .text(),
            "parameters");
}

}  // namespace
}  // namespace meshwright
