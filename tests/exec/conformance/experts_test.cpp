#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/plan/kernels.h"
#include "tests/exec/conformance/formulas.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

using namespace kernels;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

Reals draw(Random& random, int count) {
  Reals made(count);
  for (double& value : made) value = 2 * random.unit() - 1;
  return rounded(made, MW_FLOAT32);
}

/// The indices of the values, largest first.
std::vector<int> ranked(const Reals& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return values[a] > values[b]; });
  return order;
}

struct Router {
  int experts, chosen, sigmoid, normalize, groups, kept_groups, group_top;
  Reals bias;

  Reals scores(Reals row) const {
    for (double& value : row) value = sigmoid != 0 ? 1 / (1 + std::exp(-value)) : std::exp(value);
    const double total = sigmoid != 0 ? 1 : std::accumulate(row.begin(), row.end(), 0.0);
    for (double& value : row) value /= total;
    return row;
  }

  Reals routes(const Reals& logits) const {
    const Reals score = scores(logits);
    Reals merit = formulas::add_bias(score, bias), by_group, found;
    const int size = experts / groups;
    for (auto first = merit.begin(); first != merit.end(); first += size) {
      Reals own(first, first + size);
      std::sort(own.rbegin(), own.rend());
      by_group.push_back(std::accumulate(own.begin(), own.begin() + group_top, 0.0));
    }
    const std::vector<int> group_order = ranked(by_group);
    for (int lost = kept_groups; lost < groups; ++lost)
      std::fill_n(merit.begin() + std::ptrdiff_t{size} * group_order[lost], size, -1e9);
    const std::vector<int> order = ranked(merit);
    double total = 0;
    for (int i = 0; i < chosen; ++i) total += score[order[i]];
    found.assign(order.begin(), order.begin() + chosen);
    for (int i = 0; i < chosen; ++i) found.push_back(2.5 * score[order[i]] / (normalize != 0 ? total : 1));
    return found;
  }
};

TEST(ExpertKernels, RoutersChooseAsSortingDoesAndHaveTheGradientOfDifferences) {
  const Rig rig;
  for_all(12, [&](Random& random) {
    const int groups = random.between(1, 4), experts = groups * random.between(3, 12), kept = random.between(1, groups);
    const Router router{experts, random.between(1, 3), random.between(0, 1), random.between(0, 1), groups,
                        kept,    random.between(1, 2), draw(random, experts)};
    const std::vector<std::int64_t> integers = {
        1, experts, router.chosen, router.sigmoid, router.normalize, groups, kept, router.group_top, 0};
    Reals logits = draw(random, experts);
    const Reals droutes = draw(random, 2 * router.chosen), counts = draw(random, experts);
    const Tensor scores = rig.put(Reals(experts)), routes = rig.put(droutes), dlogits = rig.put(Reals(experts));
    rig.run(kRoute, {rig.put(logits), scores, routes, rig.put(router.bias)}, integers, {2.5});
    EXPECT_THAT(rig.get(routes), Pointwise(DoubleNear(1e-5), router.routes(logits)));

    rig.run(kRouteBackward, {scores, routes, rig.put(droutes), dlogits, rig.put(counts), rig.put({4})}, integers,
            {2.5, 0.25});
    const auto loss = [&] {
      const Reals found = router.routes(logits), score = router.scores(logits);
      return std::inner_product(found.begin() + router.chosen, found.end(), droutes.begin() + router.chosen, 0.0) +
             std::inner_product(score.begin(), score.end(), counts.begin(), 0.0) /
                 std::accumulate(score.begin(), score.end(), 0.0);
    };
    Reals slopes;
    for (double& logit : logits) {
      const double before = loss();
      logit += 1e-8;
      slopes.push_back((loss() - before) / 1e-8);
    }
    EXPECT_THAT(rig.get(dlogits), Pointwise(DoubleNear(1e-4), slopes));
  });
}

TEST(ExpertKernels, SortingMakesOneCopyForEachBinAndDroppingKeepsTheFirst) {
  const Rig rig;
  const Tensor routes = rig.put({3, 2, 10, 11, 0, 3, 12, 13, -1, 3, 14, 15});
  const Tensor slots = rig.put(Reals(6), MW_INT32), counts = rig.put(Reals(2), MW_INT32), sorted = rig.put(Reals(20));
  rig.run(kSortTokens, {routes, slots, counts, sorted}, {3, 2, 5, 2, 2, 2, 0});
  EXPECT_THAT(rig.get(counts), ElementsAre(1, 3));
  EXPECT_THAT(rig.get(slots), ElementsAre(1, 1, 0, 2, -1, 3));
  EXPECT_THAT(rig.get(sorted), ElementsAre(0, -1, 12, 0, 1, 0, 10, 11, -1, 1, 0, 13, -1, 1, 0, 15, -1, -1, 0, 0));

  const Tensor kept = rig.put(Reals(12)), chosen = rig.put(Reals(4));
  rig.run(kDropTokens, {routes, kept}, {3, 4, 2, 2});
  EXPECT_THAT(rig.get(kept), ElementsAre(3, 2, 10, 11, 0, 3, 12, 13, -1, -1, 14, 15));
  rig.run(kCountTokens, {routes, chosen}, {3, 4, 2});
  EXPECT_THAT(rig.get(chosen), ElementsAre(1, 0, 1, 3));
}

TEST(ExpertKernels, SortedGroupsGiveEachTokenItsOwnExpertsProducts) {
  const Rig rig;
  Random random(1);
  const int rows = 70, experts = 5, width = 9, bound = 2 * rows + 3;
  const Reals x = draw(random, rows * width), weights = draw(random, experts * width * width);
  Reals routes, wanted;
  for (int row = 0; row < rows; ++row) {
    const int first = random.between(0, 1), second = random.between(3, 4);  // and none for expert 2
    routes.insert(routes.end(), {1.0 * second, 1.0 * first, 0.5, 2});
    for (int column = 0; column < width; ++column) {
      double& sum = wanted.emplace_back();
      for (int i = 0; i < width; ++i)
        sum += x[row * width + i] * (0.5 * weights[(second * width + column) * width + i] +
                                     2 * weights[(first * width + column) * width + i]);
    }
  }
  const auto blank = [&](int count) { return rig.put(Reals(count, NAN)); };
  const Tensor slots = rig.put(Reals(routes.size() / 2), MW_INT32), counts = rig.put(Reals(experts), MW_INT32);
  const Tensor sorted = blank(2 * bound), in = blank(bound * width), out = blank(bound * width),
               weighted = blank(bound * width), y = blank(rows * width);
  rig.run(kSortTokens, {rig.put(routes), slots, counts, sorted}, {rows, 2, bound, experts, 1, experts, 0});
  rig.run(kPermute, {rig.put(x), slots, in}, {rows, 2, bound, width, 0});
  const Tensor sizes = rig.put(rig.get(counts), MW_INT32, MW_HOST);
  rig.run(kGroupedMatmul, {in, rig.put(weights), out, sizes}, {bound, experts, width, width, 0, 0, experts});
  rig.run(kWeighRows, {out, sorted, weighted}, {bound, width});
  rig.run(kUnpermute, {weighted, slots, y}, {rows, 2, bound, width});
  EXPECT_THAT(rig.get(y), Pointwise(DoubleNear(1e-4), wanted));
}

TEST(ContextKernels, BlocksMergeIntoAttentionOverTheWholeSequence) {
  const Rig rig;
  for_all(6, [&](Random& random) {
    const int ranks = random.between(1, 3), chunk = random.between(1, 4), seq = 2 * ranks * chunk,
              rank = random.between(0, ranks - 1);
    const int window = random.between(1, seq), width = 3, row = 4 * width;  // two query heads and one key head
    const Reals qkv = draw(random, seq * row), whole = formulas::attention(qkv, {1, seq, 2, 1, width, window}, 0.7);
    const auto rows_of = [&](const Reals& all, int owner, int first_column) {
      const auto columns = std::ssize(all) / seq;
      Reals part;
      for (int i = 0; i < 2 * chunk; ++i) {
        const auto start = all.begin() + (chunk_of(owner, i / chunk, ranks) * chunk + i % chunk) * columns;
        part.insert(part.end(), start + first_column, start + columns);
      }
      return part;
    };
    const Reals wanted = rows_of(whole, rank, 0);
    const Tensor own = rig.put(rows_of(qkv, rank, 0)), out = rig.put(Reals(wanted.size(), NAN));
    const Tensor lse = rig.put(Reals(wanted.size(), NAN)), scratch = rig.put(Reals(qkv.size()));
    for (int owner = 0; owner < ranks; ++owner) {
      rig.run(kBlockAttention,
              {own, owner > 0 ? out.updated() : out, lse, scratch, rig.put(rows_of(qkv, owner, 2 * width))},
              {1, 2, 1, width, width, chunk, 2, ranks, rank, window, seq, owner, 1, 0, 2, 0}, {0.7});
    }
    EXPECT_THAT(rig.get(out), Pointwise(DoubleNear(1e-5), wanted));
  });
}

}  // namespace
}  // namespace meshwright::testing
