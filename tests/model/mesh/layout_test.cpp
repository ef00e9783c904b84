#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/mesh/read_layout.h"
#include "tests/support/errors.h"

namespace meshwright {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Layout layout_of(const std::string& keys, int dims = 2) {
  const Value side = parse_document("{" + keys + "}", {"job.yaml"});
  return read_layout(Field(side, "src"), dims);
}

/// The intervals of a vector that each position holds.
std::vector<std::vector<Interval>> parts_of(std::int64_t size, const std::string& keys) {
  const Layout layout = layout_of(keys, 1);
  std::vector<std::vector<Interval>> parts(layout.mesh.ranks.size());
  for (std::size_t position = 0; auto& part : parts) part = region_at({size}, layout, position++).front();
  return parts;
}

TEST(Layout, SplitsByEitherRule) {
  using Parts = std::vector<std::vector<Interval>>;
  EXPECT_EQ(parts_of(5, "mesh: 4, placements: S0"), (Parts{{{0, 2}}, {{2, 2}}, {{4, 1}}, {{5, 0}}}));
  EXPECT_EQ(parts_of(10, "mesh: 4, placements: S0, split: balanced"), (Parts{{{0, 3}}, {{3, 3}}, {{6, 2}}, {{8, 2}}}));
  EXPECT_EQ(parts_of(8, "mesh: 2x2, placements: [Shard(0, shard_order=1), S0]"),
            (Parts{{{0, 2}}, {{4, 2}}, {{2, 2}}, {{6, 2}}}));
  EXPECT_EQ(parts_of(8, "mesh: 2, placements: 'Shard(0, split_factor=2)'"),
            (Parts{{{0, 2}, {4, 2}}, {{2, 2}, {6, 2}}}));
}

TEST(Layout, EverySpellingMeansTheSame) {
  const Layout plain = layout_of("mesh: 2x2, placements: [S1, P]");
  for (const std::string keys : {"mesh: [[0, 1], [2, 3]], placements: 's1, p(sum)'",
                                 "mesh: '(2, 2)', ranks: 0-3, placements: '(Shard(dim=-1), Partial())'",
                                 "mesh: {shape: [2, 2]}, dims_mapping: [-1, 0], partial: [1]"}) {
    EXPECT_EQ(layout_of(keys), plain) << keys;
  }
  EXPECT_THAT(layout_of("mesh: 'dp=2,tp=1', ranks: 16-17, placements: [R, R]").mesh.ranks, ElementsAre(16, 17));
}

TEST(Layout, RefusesWhatCannotBeLaidOut) {
  for (const auto& [keys, cause] : std::vector<std::pair<std::string, std::string>>{
           {"mesh: 2, placements: S2", "S2 cuts dim 2"},
           {"mesh: 2x2, placements: S0", "one placement a mesh axis"},
           {"mesh: [0, 0], placements: R", "rank 0"},
           {"mesh: 2x2, ranks: 0-2, placements: [R, R]", "names 3 ranks"},
           {"mesh: 2x2, placements: [P, P(max)]", "mix sum and max"},
           {"mesh: 100000x100000, placements: [R, R]", "ranks"},
       }) {
    EXPECT_THAT(testing::error_of([text = keys] { layout_of(text); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace meshwright
