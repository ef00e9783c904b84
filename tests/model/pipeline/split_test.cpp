#include "model/pipeline/split.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "model/base/document.h"
#include "model/pipeline/balance.h"
#include "tests/support/property.h"

namespace meshwright {
namespace {

using ::testing::HasSubstr;
using Counts = std::vector<std::int32_t>;
using Role = SplitLayer::Role;

std::vector<SplitLayer> llama(int blocks, double head_cost = 1) {
  std::vector<SplitLayer> layers = {{"model.embed_tokens", Role::kEnd, 0.01}, {"model.rotary_emb", Role::kMinor, 0}};
  for (int i = 0; i < blocks; ++i) layers.push_back({"model.layers." + std::to_string(i)});
  layers.push_back({"model.norm", Role::kMinor, 0.01});
  layers.push_back({"lm_head", Role::kEnd, head_cost});
  return layers;
}

Counts cuts(const std::vector<SplitLayer>& layers, int stages, const std::string& spec) {
  const Value job = parse_document("split_spec: " + spec, {});
  return split_stages(layers, stages, Field(job)["split_spec"]);
}

Counts blocks_a_stage(const std::vector<SplitLayer>& layers, int stages, const std::string& spec = "") {
  const Counts starts = cuts(layers, stages, spec);
  Counts blocks(stages);
  for (int stage = 0; stage < stages; ++stage) {
    for (int i = starts[stage]; i < starts[stage + 1]; ++i) blocks[stage] += layers[i].role == Role::kBlock ? 1 : 0;
  }
  return blocks;
}

double best_by_brute_force(const std::vector<double>& costs, std::size_t first, int parts) {
  if (parts == 0 || first == costs.size()) return parts == 0 && first == costs.size() ? 0 : 1e9;
  double best = 1e9;
  double run = 0;
  for (std::size_t last = first; last < costs.size(); ++last) {
    run += costs[last];
    best = std::min(best, std::max(run, best_by_brute_force(costs, last + 1, parts - 1)));
  }
  return best;
}

TEST(Split, TheCostliestStageIsAsCheapAsBruteForceFinds) {
  testing::for_all(1000, [](testing::Random& random) {
    std::vector<double> costs(random.between(1, 10));
    for (double& cost : costs) cost = random.between(0, random.chance(0.2) ? 30 : 4);
    const int parts = random.between(1, static_cast<int>(costs.size()));
    const Counts starts = balance_runs(costs, parts);
    double most = 0;
    for (int part = 0; part < parts; ++part) {
      ASSERT_LT(starts[part], starts[part + 1]);
      most = std::max(most, std::accumulate(costs.begin() + starts[part], costs.begin() + starts[part + 1], 0.0));
    }
    EXPECT_EQ(most, best_by_brute_force(costs, 0, parts));
  });
}

TEST(Split, NoRuleLeavesAStageWithNothingToDo) {
  for (const std::string rule : {"balanced", "even", "slots", "threshold"}) {
    for (const int blocks : {1, 2, 5, 42}) {
      const std::vector<SplitLayer> layers = llama(blocks, 3);
      for (int stages = 1; stages <= blocks + 2; ++stages) {
        const Counts starts = cuts(layers, stages, rule);
        ASSERT_EQ(std::ssize(starts), stages + 1);
        EXPECT_EQ(starts.back(), std::ssize(layers));
        for (int stage = 0; stage < stages; ++stage) {
          EXPECT_TRUE(std::any_of(layers.begin() + starts[stage], layers.begin() + starts[stage + 1],
                                  [](const SplitLayer& layer) { return layer.role != Role::kMinor; }))
              << rule << " " << blocks << " " << stages;
        }
      }
    }
  }
}

TEST(Split, RulesCountTheEnds) {
  EXPECT_EQ(blocks_a_stage(llama(32, 4), 4), (Counts{9, 9, 9, 5}));
  EXPECT_EQ(blocks_a_stage(llama(6, 100), 4), (Counts{2, 2, 2, 0}));
  const Counts many = blocks_a_stage(llama(42), 16);
  EXPECT_THAT(Counts(many.begin(), many.end() - 1), ::testing::Each(::testing::AnyOf(2, 3)));
  EXPECT_EQ(blocks_a_stage(llama(5), 4, "even"), (Counts{2, 1, 1, 1}));
  EXPECT_EQ(blocks_a_stage(llama(14), 4, "slots"), (Counts{3, 4, 4, 3}));
  EXPECT_EQ(blocks_a_stage(llama(14, 2), 2, "threshold"), (Counts{8, 6}));
  EXPECT_EQ(blocks_a_stage(llama(16, 4), 8, "threshold"), (Counts{3, 2, 3, 2, 3, 2, 1, 0}));
  EXPECT_EQ(cuts(llama(2), 4, ""), (Counts{0, 2, 3, 4, 6}));
}

TEST(Split, TakesPaddlesFormsAndCounts) {
  EXPECT_EQ(blocks_a_stage(llama(5), 4, "model.layers"), (Counts{2, 1, 1, 1}));
  EXPECT_EQ(blocks_a_stage(llama(4), 3, "[lm_head, model.embed_tokens, model.layers]"), (Counts{1, 2, 1}));
  EXPECT_EQ(blocks_a_stage(llama(12), 3, "{model.layers.10: BEGINNING, model.layers.1: SplitPoint.END}"),
            (Counts{2, 8, 2}));
  EXPECT_EQ(blocks_a_stage(llama(6), 4, "[0, 4, 2, 0]"), (Counts{0, 4, 2, 0}));
  const std::vector<SplitLayer> layers = {{"fc"}, {"fc2"}, {"fc2.0"}, {"out"}};
  EXPECT_EQ(cuts(layers, 2, "{fc: END}"), (Counts{0, 1, 4}));
  EXPECT_EQ(cuts(layers, 2, "[fc, out]"), (Counts{0, 1, 4}));
}

TEST(Split, RefusalsGiveTheNumbers) {
  const std::vector<std::tuple<int, std::string, std::string>> cases = {
      {7, "", "fills at most 6"},
      {2, "model.layer", "did you mean"},
      {2, "{model.layers.4: END}", "model.layers.0 to model.layers.3"},
      {5, "model.layers", "matches 4 layers, too few for 5 stages"},
      {2, "[1, 2]", "sum to 3, but the model has 4"},
      {3, "[2, 2]", "2 counts, but there are 3 stages"},
      {3, "[2, 0, 2]", "stage 1 with nothing to do"},
      {3, "{model.layers.1: END, model.layers.2: BEGINNING}", "makes 1 cut"},
      {2, "{lm_head: END}", "no layer comes after"},
      {2, "{model.layers.1: MIDDLE}", "BEGINNING or END"}};
  for (const auto& [stages, spec, cause] : cases) {
    try {
      cuts(llama(4), stages, spec);
      ADD_FAILURE() << spec << " was accepted";
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr(cause));
    }
  }
}

TEST(Split, GlobalSpecTakesExactNames) {
  const auto read = [](const std::string& text) {
    const Value spec = parse_document(text, {});
    return read_global_spec(llama(4), Field(spec));
  };
  EXPECT_EQ(read("[model.rotary_emb, model.embed_tokens]"), (Counts{0, 1}));
  EXPECT_THROW(read("[model.layers]"), InputError);
  EXPECT_THROW(read("[model.rotary]"), InputError);
}

}  // namespace
}  // namespace meshwright
