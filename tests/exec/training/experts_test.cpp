#include <gmock/gmock.h>

#include <numeric>

#include "tests/exec/training/runs.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::Pointwise;

/// `tests/interop/training.py --fixture` made it with transformers: a DeepSeek-V3 of 8 experts, of which a token takes
/// 2. In the first of its three MoE layers, every token takes experts 0 and 1.
const std::string kFixture = "tests/exec/training/deepseek";

Value fixture_job() {
  return yaml(fmt::format(
      "{{model: {0}, precision: fp32, batch: {{global: 8, seq: 8}}, optimizer: {{lr: 1e-2, eps: 1e-3, clip: 0.5}}, "
      "data: {{weights: {0}, tokens: {0}/tokens/ids.safetensors, steps: 3}}}}",
      kFixture));
}
std::vector<double> fixture_losses() { return numbers(load_document(kFixture + "/losses.json")); }

Value random_job(Random& random, const std::string& model_keys) {
  Value job =
      yaml("{precision: fp32, data: {steps: 2}, optimizer: {lr: 0.05, eps: 0.01, clip: 0.3}, batch: {global: 12}}");
  Value& model = job.set("model", random_llama(random));
  for (const char* key : {"attention_bias", "mlp_bias", "sliding_window"}) model.erase(key);
  model.merge(yaml(model_keys));
  return job;
}

TEST(ExpertRun, AnyLayoutGivesTheLossesOfTransformersThoughOneRankGetsEveryToken) {
  for_all(5, [](Random& random) {
    Value job = fixture_job();
    add_random_layout(random, job, 4);
    if (job["parallel"]["pp"].integer() > 2) job.find("pipeline")->set("schedule", "1f1b");
    add_random_context(random, job, 8);
    add_random_experts(random, job, 8);
    EXPECT_THAT(losses(job), Pointwise(DoubleNear(2e-5), fixture_losses())) << to_json(job);
  });
}

TEST(ExpertRun, NoLayoutChangesTheLosses) {
  for_all(3, [](Random& random) {
    Value job = random_job(
        random, random.chance()
                    ? "{model_type: mixtral, num_local_experts: 4, num_experts_per_tok: 2, intermediate_size: 6}"
                    : "{model_type: qwen3_moe, num_experts: 12, num_experts_per_tok: 3, moe_intermediate_size: 4}");
    job.find("batch")->set("seq", 4);
    if (random.chance(0.2)) job.set("lora", yaml("{rank: 2}"));
    const std::vector<double> alone = losses(job);
    add_random_layout(random, job, 8);
    add_random_context(random, job, 8);
    add_random_experts(random, job, 4);
    EXPECT_THAT(losses(job), Pointwise(DoubleNear(5e-5), alone)) << to_json(job);
  });
}

TEST(ExpertRun, OverlapChangesNothingUnderAnySchedule) {
  for (const char* schedule : {"1f1b", "interleaved", "dualpipev"}) {
    EXPECT_THAT(losses(fixture_job(), {"parallel={dp: 2, ep: 2, pp: 2}", "moe.overlap=true",
                                       fmt::format("pipeline.schedule={}", schedule)}),
                Pointwise(DoubleNear(2e-5), fixture_losses()))
        << schedule;
  }
}

TEST(ExpertRun, DropsOnlyPastTheCapacityAndPaddingChangesNothing) {
  const std::string layout = "parallel={dp: 4, ep: 2, etp: 2}";
  EXPECT_THAT(losses(fixture_job(), {layout, "moe={routing: drop, capacity: 4}"}),
              Pointwise(DoubleNear(2e-5), fixture_losses()));
  const std::vector<double> dropped = losses(fixture_job(), {"moe.routing=drop"});
  EXPECT_THAT(dropped, Not(Pointwise(DoubleNear(1e-4), fixture_losses())));
  for (const char* keys :
       {"moe={routing: drop_and_pad}", "moe={routing: drop_and_pad, dispatcher: deepep}", "moe={routing: drop}"})
    EXPECT_THAT(losses(fixture_job(), {layout, keys}), Pointwise(DoubleNear(2e-5), dropped)) << keys;
}

TEST(ExpertRun, TheAuxiliaryLossIsThatOfAWholeMicrobatch) {
  const std::vector<double> alone = losses(fixture_job(), {"moe.aux_loss=0.5"});
  EXPECT_NEAR(alone.at(0), fixture_losses().at(0), 2e-5);
  EXPECT_THAT(alone, Not(Pointwise(DoubleNear(1e-4), fixture_losses())));
  EXPECT_THAT(losses(fixture_job(), {"moe.aux_loss=0.5", "parallel={dp: 2, tp: 2, cp: 2, ep: 2}"}),
              Pointwise(DoubleNear(2e-5), alone));
}

TEST(ExpertRun, ARankWithoutRoomIsAnErrorAndNoDrop) {
  const Finished finished = run(fixture_job(), {"parallel={dp: 4, ep: 4}", "moe.capacity=2"});
  EXPECT_EQ(finished.status, 3);
  EXPECT_THAT(finished.out + finished.err, Mentions("64 rows", "room for 32", "moe.capacity"));
}

TEST(ExpertRun, RecordsEachRanksTokensAndCompareNamesTheFullest) {
  const TemporaryFolder folder;
  const Value ran = run_meshwright({"run", "-", "parallel={dp: 4, ep: 4}", "model.num_hidden_layers=2", "--json",
                                    "--backend", "cpu", "--db", folder / "runs.db"},
                                   to_json(fixture_job()))
                        .json();
  EXPECT_THAT(numbers(ran["expert_tokens"]), ElementsAre(4 * 8 * 2, 0, 0, 0));
  // In each of 2 microbatches, rank 0 gets 16 rows from each of 3 ranks in both passes, with their routes going out.
  EXPECT_EQ(ran["routed_bytes"].integer(), 2 * 3 * 16 * (2 * 16 + 2) * 4);
  EXPECT_EQ(ran["imbalance"].number(), 4);
  const Value compared =
      run_meshwright({"compare", std::to_string(ran["run_id"].integer()), "--json", "--db", folder / "runs.db"}).json();
  EXPECT_THAT(compared["cause"].text(), Mentions("rank 0 got 64 tokens", "moe.imbalance=4.00"));
}

TEST(ExpertRun, ResumesUnderOtherDegrees) {
  const TemporaryFolder folder;
  std::vector<double> found =
      losses(fixture_job(), {"data.steps=1", "parallel={dp: 4, ep: 2, zero: 3}", "--save", folder / "out"});
  for (const double loss : losses(fixture_job(), {"data.steps=2", "data.resume=" + folder / "out", "parallel={tp: 2}"}))
    found.push_back(loss);
  EXPECT_THAT(found, Pointwise(DoubleNear(2e-5), fixture_losses()));
}

TEST(ContextRun, NoLayoutChangesTheLossesUnderAnyMask) {
  for_all(6, [](Random& random) {
    Value job = random_job(
        random,
        random.chance(0.3) ? "{}" : fmt::format("{{model_type: mistral, sliding_window: {}}}", random.between(1, 9)));
    Value& batch = *job.find("batch");
    batch.set("seq", random.pick(std::vector{12, 16, 24}));
    if (random.chance(0.4)) batch.set("documents", random.between(2, 9));
    const std::vector<double> alone = losses(job);
    add_random_layout(random, job, 2);
    add_random_context(random, job, 8, /*chance=*/1);
    EXPECT_THAT(losses(job), Pointwise(DoubleNear(5e-5), alone)) << to_json(job);
  });
}

}  // namespace
}  // namespace meshwright::testing
