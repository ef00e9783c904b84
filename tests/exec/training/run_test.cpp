#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "model/plan/serialize.h"
#include "sim/predict/planning.h"
#include "tests/exec/training/runs.h"
#include "tests/support/errors.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using testing::losses;
using testing::Mentions;
using testing::numbers;
using ::testing::Pointwise;
using testing::Random;
using testing::run;
using testing::yaml;

/// `tests/interop/training.py --fixture` made it with transformers: a Qwen3 with tied weights and a padding token.
const std::string kFixture = "tests/exec/training/qwen3";

Value fixture_job() {
  return yaml(
      fmt::format("{{model: {0}, precision: fp32, batch: {{global: 4, seq: 7}}, data: {{weights: {0}, tokens: "
                  "{0}/tokens/ids.safetensors, steps: 4}}, "
                  "optimizer: {{lr: 1e-2, eps: 1e-3, clip: 0.5}}}}",
                  kFixture));
}
std::vector<double> fixture_losses() { return numbers(load_document(kFixture + "/losses.json")); }

TEST(TrainingRun, GivesTheLossesOfTransformers) {
  for (const char* layout : {"parallel={}", "parallel={dp: 2, tp: 2, pp: 2, zero: 2, sequence_parallel: true}"})
    EXPECT_THAT(losses(fixture_job(), {layout}), Pointwise(DoubleNear(1e-5), fixture_losses())) << layout;
}

// A large epsilon makes the update depend on the gradient's size, which Adam otherwise divides out.
TEST(TrainingRun, NoLayoutChangesTheLosses) {
  testing::for_all(10, [](Random& random) {
    Value job = yaml("{precision: fp32, data: {steps: 3}, optimizer: {lr: 0.05, eps: 0.01}, batch: {global: 12}}");
    job.set("model", testing::random_llama(random));
    job.find("batch")->set("seq", random.between(4, 5));
    if (random.chance()) job.find("optimizer")->set("clip", 0.3);
    if (random.chance(0.3)) job.set("lora", yaml(random.chance() ? "{rank: 2}" : "{rank: 3, targets: all-linear}"));
    const std::vector<double> alone = losses(job);
    testing::add_random_layout(random, job, 8);
    EXPECT_THAT(losses(job), Pointwise(DoubleNear(5e-5), alone)) << to_json(job);
  });
}

TEST(TrainingRun, MixedPrecisionFollowsFloat32) {
  for (const char* precision : {"precision=bf16", "precision=fp16"}) {
    EXPECT_THAT(
        losses(fixture_job(), {precision, "optimizer.loss_scale=256", "parallel={dp: 2, zero: 1, offload: true}"}),
        Pointwise(DoubleNear(2e-2), fixture_losses()))
        << precision;
  }
}

TEST(TrainingRun, TheCheckInBf16CatchesAGradientThatIsFivePercentTooLarge) {
  const testing::TemporaryFolder folder;
  Value job = fixture_job();
  job.merge(yaml("{framework: meshwright, precision: bf16, parallel: {dp: 2, tp: 2}}"));
  Plan plan = plan_on_cluster(job).plan;
  const auto check = [&] {
    const std::string path = folder.write("plan.json", plan_to_json(plan));
    return testing::run_meshwright({"run", path, "--check", "--no-store", "--backend", "cpu"});
  };
  EXPECT_EQ(check().status, 0);
  const auto scales_a_weight_gradient = [](Op& op) {
    auto* kernel = std::get_if<Kernel>(&op.action);
    if (kernel == nullptr || kernel->name != "matmul" || kernel->operands[2].dtype != DType::kFloat32) return false;
    kernel->reals[0] *= 1.05;
    return true;
  };
  for (Program& program : plan.programs) {
    const auto block = std::ranges::find(program.routines, "block.backward", &Routine::name);
    ASSERT_TRUE(std::ranges::any_of(block->ops, scales_a_weight_gradient));
  }
  const testing::Finished wrong = check();
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.out, Mentions("down_proj", "off the one-rank run's"));
}

TEST(TrainingRun, AnOverflowedStepIsSkippedOnAllRanks) {
  const std::vector<std::string> half = {"precision=fp16", "parallel={dp: 2, pp: 2, zero: 1}"};
  const std::vector<double> skipped = losses(fixture_job(), {half[0], half[1], "optimizer.loss_scale=1e12"});
  EXPECT_EQ(skipped, losses(fixture_job(), {half[0], half[1], "optimizer.lr=0"}));
  EXPECT_GT(std::abs(skipped.at(3) - fixture_losses().at(3)), 0.01);
}

TEST(TrainingRun, ResumesUnderAnotherLayoutAsIfUnbroken) {
  const testing::TemporaryFolder folder;
  for (const std::string lora : {"lora=null", "lora.rank=2"}) {
    const std::string saved = folder.path() + "/" + lora.substr(5, 4);
    const std::vector<double> unbroken = losses(fixture_job(), {lora});
    std::vector<double> found =
        losses(fixture_job(), {lora, "data.steps=2", "parallel={dp: 4, zero: 3}", "--save", saved});
    for (const double loss :
         losses(fixture_job(), {lora, "data.steps=2", "data.resume=" + saved, "parallel={tp: 2, pp: 2}"}))
      found.push_back(loss);
    EXPECT_THAT(found, Pointwise(DoubleNear(1e-5), unbroken)) << lora;
  }
}

TEST(TrainingRun, ASavedPlanResumesOnlyFromTheStepThatItWasMadeFor) {
  const testing::TemporaryFolder folder;
  const std::string out = folder / "out", plan = folder / "plan.json";
  losses(fixture_job(), {"data.steps=1", "--save", out});
  testing::run_meshwright({"plan", "-", "data.steps=1", "data.resume=" + out, "-o", plan}, to_json(fixture_job()));
  const std::vector<std::string> go_on = {"run", plan, "--backend", "cpu", "--save", out, "--overwrite"};
  EXPECT_EQ(testing::run_meshwright(go_on).status, 0);
  EXPECT_THAT(testing::run_meshwright(go_on).err, HasSubstr("from step 1 to step 2"));
}

TEST(TrainingRun, ResumesAnAdapterOnlyAsItWasSaved) {
  const testing::TemporaryFolder folder;
  losses(fixture_job(), {"lora.rank=2", "data.steps=1", "--save", folder / "out"});
  const std::pair<std::string, std::string> cases[] = {{"lora.alpha=3", "alpha is 3 here, but 8"},
                                                       {"lora.targets=q_proj", "v_proj is no target here"},
                                                       {"data.weights=null", "data.weights: missing"},
                                                       {"lora=null", "holds an adapter"}};
  for (const auto& [word, cause] : cases) {
    const testing::Finished finished =
        run(fixture_job(), {"lora.rank=2", "data.steps=1", "data.resume=" + folder / "out", word});
    EXPECT_EQ(finished.status, 2) << word;
    EXPECT_THAT(finished.err + finished.out, HasSubstr(cause));
  }
}

TEST(TrainingRun, AnAdaptersTensorsSayWhichLayersAFilterChose) {
  const testing::TemporaryFolder folder;
  losses(fixture_job(), {"lora={rank: 2, targets: layers.1.self_attn.q_proj}", "--save", folder / "out"});
  const std::vector<double> listed = losses(fixture_job(), {"lora.adapter=" + folder / "out"});
  for (const char* filter :
       {R"("target_modules": ".*1.*q_proj")", R"("target_modules": ["q_proj"], "layers_to_transform": 1)",
        R"("target_modules": ["q_proj"], "exclude_modules": ["0.self_attn.q_proj"])"}) {
    folder.write("out/adapter_config.json", fmt::format(R"({{"r": 2, {}}})", filter));
    EXPECT_EQ(losses(fixture_job(), {"lora.adapter=" + folder / "out"}), listed) << filter;
  }
}

TEST(TrainingRun, ReplacesAnInputOnlyIfItSavesAllOfIt) {
  const testing::TemporaryFolder folder;
  const std::string base = folder / "base";
  std::filesystem::create_directory(base);
  std::filesystem::copy(kFixture + "/model.safetensors", base);
  const auto in_place = [&](const std::string& key) {
    return run(fixture_job(), {key, "data.weights=" + base, "--save", base, "--overwrite"});
  };
  EXPECT_EQ(in_place("lora.rank=2").status, 2);
  EXPECT_EQ(in_place("lora=null").status, 0);
  std::filesystem::copy(kFixture + "/tokens/ids.safetensors", base);
  const testing::Finished refused = in_place("data.tokens=" + base + "/ids.safetensors");
  EXPECT_THAT(refused.out + refused.err, Mentions("holds the source", "ids.safetensors"));
}

TEST(TrainingRun, TheSavedConfigGivesTheSavedType) {
  const testing::TemporaryFolder folder;
  losses(fixture_job(), {"model.dtype=bfloat16", "--save", folder / "out"});
  EXPECT_EQ(load_document(folder / "out/config.json")["dtype"].text(), "float32");
}

TEST(TrainingRun, RefusesBeforeTheFirstStep) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"model.num_hidden_layers=3", "model.layer_types=null"}, "model.layers.2.input_layernorm.weight"},
      {{"model.intermediate_size=24"}, "gate_proj.weight has shape [21, 16], but the model's is [24, 16]"},
      {{"model.vocab_size=10", "data.weights=null"}, "outside the vocabulary of 10"},
      {{"data.steps=5"}, "holds 4 steps"},
      {{"batch.seq=8"}, "[steps, 4, 9]"},
      {{"data.resume=" + kFixture}, "no optimiser state"},
      {{"precision=fp8"}, "--compute timed"},
      {{"model=gpt2"}, "--compute timed"}};
  for (const auto& [words, cause] : cases) {
    const testing::Finished finished = run(fixture_job(), words);
    EXPECT_EQ(finished.status, 2) << words[0];
    EXPECT_THAT(finished.err + finished.out, HasSubstr(cause));
  }
}

TEST(TrainingRun, TimedKernelsRunWhatHasNoArithmetic) {
  const Value job =
      yaml(R"({batch: {global: 4, seq: 8}, parallel: {dp: 2, cp: 2, pp: 2, ep: 4, zero: 1}, data: {steps: 1},
      model: {model_type: mixtral, num_hidden_layers: 2, hidden_size: 16, intermediate_size: 16, num_attention_heads: 2,
              num_key_value_heads: 2, num_local_experts: 4, num_experts_per_tok: 2, vocab_size: 32}})");
  const testing::Finished ran = run(job, {"--compute", "timed"});
  ASSERT_EQ(ran.status, 0) << ran.err;
  const Value planned = testing::run_meshwright({"plan", "-", "framework=meshwright", "--json"}, to_json(job)).json();
  EXPECT_GT(planned["recv_bytes"].integer(), 0);
  EXPECT_EQ(ran.json()["recv_bytes"], planned["recv_bytes"]);
}

}  // namespace
}  // namespace meshwright
