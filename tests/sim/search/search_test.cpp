#include "sim/search/search.h"

#include <gmock/gmock.h>

#include <set>

#include "model/base/document.h"
#include "model/job/job.h"
#include "model/plan/serialize.h"
#include "model/training/description.h"
#include "model/training/footprint.h"
#include "model/training/planner.h"
#include "sim/predict/prediction.h"
#include "sim/search/space.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"

namespace meshwright {
namespace {

using testing::error_of;
using testing::Mentions;
using testing::Random;

constexpr std::string_view kSmall = R"(
model: {model_type: llama, num_hidden_layers: 6, hidden_size: 1024, intermediate_size: 4096, num_attention_heads: 8,
        num_key_value_heads: 4, vocab_size: 8192}
gpus: 4
batch: {global: 8, seq: 1024}
)";

Value small_job(const std::vector<std::string>& changes = {}) {
  Value job = parse_document(kSmall, {"job"});
  for (const std::string& change : changes) apply_override(job, change);
  return job;
}

Value random_job(Random& random) {
  const auto one_of = [&](const std::vector<std::string>& words) { return random.pick(words); };
  return small_job(
      {one_of({"model.tie_word_embeddings=true", "model.num_hidden_layers=8", "model={preset: gpt2, n_layer: 6}",
               "model={preset: mixtral-8x7b, num_hidden_layers: 4}", "model={preset: llama-3-8b, num_hidden_layers: 6}",
               "model={preset: qwen3-next-80b, num_hidden_layers: 4, num_experts: 16}",
               "model={layers: [{name: b, repeat: 8, parameters: 5e7, forward: 2ms, output: [micro, seq, 512]}]}"}),
       "framework=" + one_of({"megatron-core", "megatron-lm", "megatron-deepspeed", "nanotron", "fsdp", "paddle",
                              "torchtitan", "deepspeed", "paddle-group-sharded", "meshwright"}),
       "cluster=" + one_of({"dgx-h100", "dgx-a100", "aws-p5", "gb200-nvl72", "ideal",
                            "{preset: dgx-h100, nic: {count: 1}, slow_devices: [{rank: 1, slowdown: 1.5}]}"}),
       "gpus=" + one_of({"2", "4", "12", "16", "32"}), "batch.global=" + one_of({"12", "48", "96"}),
       one_of({"attention=unfused", "precision=fp8", "precision=fp32", "parallel.order=[pp, dp]", "name=plain",
               "pipeline.schedule=[gpipe, auto]", "name=plain"})});
}

void expect_bounds_hold(const Value& job, Random& random, int layouts) {
  const search::Choices choices = search::read_choices(job, {}, false);
  const Cluster cluster = cluster_of_job(job, false);
  const search::LayoutSpace space(choices, cluster, 1, {});
  for (int i = 0; i < layouts && !space.candidates().empty(); ++i) {
    const search::Candidate& candidate = random.pick(space.candidates());
    const TrainJob layout = space.job_of(candidate);
    SCOPED_TRACE(to_json(job) + to_json(layout_keys(layout)));
    const Plan plan = plan_training(layout, {cluster, space.cost()});
    const TrainingFootprint footprint = training_footprint(plan, cluster);
    const double time_s = space.cost().step_seconds(plan);
    for (const search::Bound& bound : {candidate.bound, space.close_bound_of(candidate)}) {
      ASSERT_LE(bound.time_s, time_s);
      ASSERT_LE(bound.peak_bytes, footprint.peak_bytes());
    }
    ASSERT_GE(space.room_bytes(), footprint.peak_bytes() + footprint.spare_bytes);
  }
}

std::vector<std::pair<std::string, double>> names_and_times(const std::vector<FoundLayout>& layouts) {
  std::vector<std::pair<std::string, double>> list;
  list.reserve(layouts.size());
  for (const FoundLayout& layout : layouts) list.emplace_back(layout.name, layout.time_s);
  return list;
}

TEST(Bounds, NoLayoutBeatsItsOwn) {
  testing::for_all(40, [](Random& random) { expect_bounds_hold(random_job(random), random, 25); });
}

TEST(Bounds, HoldWithFrozenWeights) {
  Random random(0);
  for (const std::string framework : {"fsdp", "meshwright"})
    expect_bounds_hold(small_job({"lora={rank: 8, targets: [v_proj]}", "framework=" + framework}), random, 60);
}

TEST(Bounds, HoldWhateverTheStepEmits) {
  Random random(0);
  for (const std::string change : {"mtp=1", "parallel.offload_activations.layers=1", "optimizer.kind=muon",
                                   "loss=chunked", "parallel.cp_comm=all_to_all", "recompute={modules: [moe]}"}) {
    expect_bounds_hold(
        small_job({"model={preset: qwen3-30b-a3b, num_hidden_layers: 8}", "gpus=16", "batch.global=32", change}),
        random, 25);
  }
}

Value paired_job(const std::vector<std::string>& changes) {
  Value job = small_job(
      {"model={preset: qwen3-30b-a3b, num_hidden_layers: 8}", "gpus=16", "batch.global=64", "moe.overlap=true"});
  for (const std::string& change : changes) apply_override(job, change);
  return job;
}

TEST(Bounds, HoldWherePassesRunInPairs) {
  testing::for_all(12, [](Random& random) {
    const auto one_of = [&](const std::vector<std::string>& words) { return random.pick(words); };
    const Value job =
        paired_job({one_of({"name=plain", "model={preset: deepseek-v3, num_hidden_layers: 6, n_routed_experts: 16}"}),
                    "cluster=" + one_of({"dgx-h100", "gb200-nvl72", "{preset: dgx-h100, nic: {count: 1}}"}),
                    "moe.dispatcher=" + one_of({"alltoall", "deepep"}), "batch.seq=" + one_of({"128", "4096"}),
                    "parallel.ep=" + one_of({"2", "[4, 8, 16]"}), one_of({"name=plain", "mtp=1", "cuda_graphs=full"})});
    expect_bounds_hold(job, random, 15);
  });
}

TEST(Bounds, CountTheAllToAllsThatAPairCannotHide) {
  const Value job = paired_job({"parallel={ep: 16, pp: 1, tp: 1, cp: 1, zero: 1, offload: none}",
                                "batch={global: 512, micro: 1, seq: 4096}", "recompute=none"});
  const search::Choices choices = search::read_choices(job, {}, false);
  const Cluster cluster = cluster_of_job(job, false);
  const search::LayoutSpace space(choices, cluster, 1, {});
  const search::Candidate& best = space.candidates().front();
  const double time_s = space.cost().step_seconds(plan_training(space.job_of(best), {cluster, space.cost()}));
  EXPECT_GT(best.bound.time_s, 0.7 * time_s);
  EXPECT_GT(space.close_bound_of(best).time_s, 0.9 * time_s);
}

TEST(Search, CountsTheLayoutsThatItGivesUpAtALimit) {
  // 60,000 microbatches of 10 layers are too many to plan.
  const SearchResult result = search_layouts(small_job({"gpus=1", "batch.global=60000", "batch.micro=[1, 60]",
                                                        "batch.seq=16", "recompute=none", "parallel.offload=none"}));
  EXPECT_EQ(result.dropped, 1);
  EXPECT_THAT(result.notes, ::testing::Contains(Mentions("Too much to plan", "1 choice")));
}

TEST(Search, PruningFindsWhatTryingEverythingDoes) {
  for (const std::vector<std::string>& changes :
       {std::vector<std::string>{},
        {"cluster.device.memory=3.4GiB"},
        {"framework=nanotron", "gpus=16", "batch.global=32"},
        {"framework=meshwright", "parallel.offload=none", "parallel.cp=1", "recompute=[none, full]"}}) {
    const SearchResult pruned = search_layouts(small_job(changes), {.top = 5});
    const SearchResult whole = search_layouts(small_job(changes), {.top = 5, .prune = false});
    ASSERT_EQ(pruned.best.size(), 5U);
    EXPECT_EQ(names_and_times(pruned.best), names_and_times(whole.best));
    EXPECT_EQ(names_and_times(pruned.front), names_and_times(whole.front));
    EXPECT_EQ(pruned.covered, whole.covered);
    EXPECT_LT(pruned.simulated, whole.simulated);
  }
}

TEST(Search, LosesNothingToTheCutoffOfAFirstLook) {
  const Value job = small_job({"gpus=64", "batch.global=1024", "parallel.zero=1", "parallel.offload=none",
                               "recompute=none", "parallel.pp=[1, 2]", "pipeline.schedule=1f1b"});
  const SearchResult pruned = search_layouts(job, {.top = 2}), whole = search_layouts(job, {.top = 2, .prune = false});
  EXPECT_EQ(names_and_times(pruned.best), names_and_times(whole.best));
  EXPECT_EQ(names_and_times(pruned.front), names_and_times(whole.front));
  EXPECT_LT(pruned.layouts, whole.layouts);
}

TEST(Search, ListsEachPlanOnce) {
  const Value job = small_job({"attention=unfused", "parallel.cp=1"});
  const search::Choices choices = search::read_choices(job, {}, false);
  const Cluster cluster = cluster_of_job(job, false);
  const search::LayoutSpace space(choices, cluster, 1, {});
  std::set<std::string> hashes;
  for (const search::Candidate& candidate : space.candidates()) {
    const Plan plan = plan_training(space.job_of(candidate), {cluster, space.cost()});
    const Value& layout = plan.description.get<TrainingDescription>().layout;
    ASSERT_TRUE(hashes.insert(plan_hash(plan)).second) << to_json(layout);
  }
  EXPECT_GT(hashes.size(), 100U);
}

TEST(Search, AnswersSimulateToWhatItSaid) {
  const SearchResult result = search_layouts(small_job({"budget={tokens: 1B, gpu_hour_price: 2}"}));
  ASSERT_EQ(result.best.size(), 10U);
  for (const FoundLayout& layout : result.best) {
    const Planned planned = plan_on_cluster(parse_document(to_yaml(layout.job), {"best.yaml"}));
    const Value summary = to_value(predict(planned.plan, planned.cluster));
    EXPECT_EQ(summary["time_s"].number(), layout.time_s);
    EXPECT_EQ(summary["peak_bytes"].integer(), layout.peak_bytes);
    EXPECT_EQ(summary["cost"], layout.budget["cost"]);
    EXPECT_EQ(layout.too_close,
              &layout != result.best.data() && layout.time_s <= result.best[0].time_s * (1 + result.margin));
  }
  EXPECT_THAT(result.why, Mentions("in place of", "runner-up"));
}

TEST(Search, LeavesHeadroomUnlessThatLeavesNothing) {
  const std::vector<std::string> one = {"gpus=1", "batch.micro=1", "parallel={zero: 0, offload: false}",
                                        "recompute=[none, full]"};
  const auto search = [&](std::int64_t memory, const char* headroom = nullptr) {
    Value job = small_job(one);
    set_dotted_key(job, "cluster.device.memory", memory);
    SearchOptions options{.top = 1};
    if (headroom != nullptr) options.headroom = headroom;
    return search_layouts(job, options);
  };
  constexpr std::int64_t kPlenty = std::int64_t{1} << 36, kLittle = 10 << 20;
  const FoundLayout fastest = search(kPlenty).best.at(0);
  const std::int64_t tight = kPlenty - fastest.spare_bytes + kLittle;
  EXPECT_EQ(search(tight, "0").best.at(0).name, fastest.name);
  const SearchResult careful = search(tight);
  const FoundLayout& leaner = careful.best.at(0);
  EXPECT_NE(leaner.name, fastest.name);
  EXPECT_GT(careful.headroom_bytes, kLittle);
  EXPECT_GE(leaner.spare_bytes, careful.headroom_bytes);

  const std::int64_t tighter = tight - leaner.spare_bytes + kLittle;
  EXPECT_EQ(search(tighter).best.at(0).name, leaner.name);
  EXPECT_THAT(search(tighter).notes.back(), Mentions("may run out of memory"));
  EXPECT_TRUE(search(tighter, "1GiB").best.empty());
  EXPECT_THAT(error_of([&] { search(tight, "5"); }), Mentions("--headroom", "unit"));
}

std::set<std::string> values_of(const Value& job, const std::string& choice,
                                const std::vector<std::string>& free = {}) {
  std::set<std::string> values;
  for (const FoundLayout& layout : search_layouts(job, {.top = 1000, .free = free, .front = false}).best)
    values.insert(to_json(layout.choices[choice]));
  return values;
}

TEST(Search, KeepsToTheJobsKeysAndTheFramework) {
  using ::testing::ElementsAre;
  const auto job = [](const std::string& change) {
    return small_job({"recompute=none", "batch.micro=1", "parallel={cp: 1, offload: none}", change});
  };
  EXPECT_THAT(values_of(job("parallel.tp=[1, 4, 3]"), "tp"), ElementsAre("1", "4"));
  EXPECT_THAT(values_of(job("parallel={dp: 2, tp: 2, pp: 1, cp: 1}"), "tp", {"tp"}), ElementsAre("1", "2", "4"));
  EXPECT_THAT(values_of(job("framework=nanotron"), "zero"), ElementsAre("0", "1"));
  EXPECT_THAT(values_of(job("framework=nanotron"), "schedule"), ElementsAre("\"1f1b\"", "\"none\""));
  EXPECT_THAT(search_layouts(small_job({"framework=nanotron", "parallel.zero=3"})).notes,
              ::testing::Contains(Mentions("nanotron supports", "parallel.zero")));
}

TEST(Search, PipelineKeysAskForAPipeline) {
  const auto degrees = [](const std::string& key) {
    std::set<std::int64_t> found;
    for (const FoundLayout& layout : search_layouts(small_job({"framework=meshwright", key}), {.top = 5}).best)
      found.insert(layout.job["parallel"]["pp"].integer());
    return found;
  };
  EXPECT_THAT(degrees("pipeline.split_spec=[2, 2, 1, 1]"), ::testing::ElementsAre(4));
  for (const char* key : {"pipeline.chunks=2", "pipeline.schedule=zb-v", "pipeline.split_spec=[[3, 3], [4, 2]]"})
    EXPECT_GT(*degrees(key).begin(), 1) << key;
  EXPECT_TRUE(degrees("pipeline.schedule=1f1b").contains(1));
}

TEST(Search, ExpertsWithoutReplicasHaveOneShardingStage) {
  const Value job = small_job({"model={preset: qwen3-30b-a3b, num_hidden_layers: 4}", "gpus=2", "parallel.pp=2",
                               "parallel.offload=none", "framework=meshwright"});
  for (const FoundLayout& layout : search_layouts(job, {.top = 5}).best)
    EXPECT_EQ(layout.job["parallel"]["zero"].integer(), 0);
}

TEST(Search, SaysWhatWouldDoWhenNothingFits) {
  const std::vector<std::string> tight = {"cluster.device.memory=3GiB", "parallel.offload=none", "framework=fsdp",
                                          "model.num_hidden_layers=24", "gpus=1"};
  Value job = small_job(tight);
  const SearchResult result = search_layouts(job);
  ASSERT_TRUE(result.best.empty() && result.nearest_miss && result.on_fewest_gpus);
  EXPECT_LT(result.nearest_miss.value().spare_bytes, 0);
  const Rank fewest = plan_on_cluster(result.on_fewest_gpus.value().job).plan.ranks();
  for (Rank gpus = 2; gpus <= fewest; ++gpus) {
    job.set("gpus", gpus);
    const SearchResult there = search_layouts(job, {.top = 1, .front = false, .sweeping = true});
    EXPECT_EQ(!there.best.empty() && there.headroom_bytes > 0, gpus == fewest) << gpus;
  }
}

TEST(Search, KeepsTheBestSoFarWhenCancelled) {
  std::atomic<bool> stop = false;
  double seen_s = 0;
  const SearchResult result = search_layouts(
      small_job(),
      {.threads = 1, .prune = false, .cancel = CancelToken(stop), .progress = [&](const SearchProgress& progress) {
         if (progress.best) seen_s = progress.best->time_s;
         stop = progress.best.has_value();
       }});
  EXPECT_FALSE(result.complete);
  EXPECT_LT(result.covered, result.layouts);
  ASSERT_FALSE(result.best.empty());
  EXPECT_EQ(result.best.front().time_s, seen_s);
}

TEST(Search, RefusesBadJobsByKey) {
  const auto error = [](const std::string& change, const std::vector<std::string>& free = {}) {
    return error_of([&] { search_layouts(small_job({change}), {.free = free}); });
  };
  EXPECT_THAT(error("parallel.tp=[2, many]"), Mentions("parallel.tp", "many"));
  EXPECT_THAT(error("parallel.tp=[]"), Mentions("parallel.tp", "empty"));
  EXPECT_THAT(error("parallel.tp=3"), Mentions("No layout is valid", "4"));
  EXPECT_THAT(error("parallel.tpp=2"), Mentions("tpp"));
  EXPECT_THAT(error("pipeline.schedule=[1f1b, zigzag]"), Mentions("pipeline.schedule", "zigzag"));
  EXPECT_THAT(error("gpus=null"), Mentions("gpus", "missing"));
  EXPECT_THAT(error("name=a", {"parallel.tq"}), Mentions("--free", "parallel.tq"));
}

TEST(Sweep, PairsEachClusterWithItsPrice) {
  const std::vector<Value> jobs = sweep_jobs(
      small_job({"cluster=[dgx-a100, dgx-h100]", "gpus=[2, 4]", "budget={tokens: 1B, gpu_hour_price: [1, 3]}"}));
  ASSERT_EQ(jobs.size(), 4U);
  EXPECT_EQ(jobs[2]["cluster"].text(), "dgx-h100");
  EXPECT_EQ(jobs[2]["gpus"].integer(), 2);
  EXPECT_EQ(jobs[2]["budget"]["gpu_hour_price"].integer(), 3);
}

}  // namespace
}  // namespace meshwright
