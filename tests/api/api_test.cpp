#include <meshwright/meshwright.h>

#include "tests/support/errors.h"

namespace meshwright::testing {
namespace {

TEST(Library, PlansSavesAndSimulates) {
  const auto plan = api::Plan::from_text("{shape: [1000], dtype: uint8, mesh: 4, src: S0, dst: R}",
                                         {"cluster={preset: ideal, nic: {bandwidth: 750}}"});
  EXPECT_EQ(plan.received_bytes(), 750);
  const auto saved = api::Plan::from_text(plan.json());
  EXPECT_EQ(saved.hash(), plan.hash());
  EXPECT_NEAR(saved.simulate().seconds, 1, 1e-3);
}

TEST(Library, BadInputIsItsOwnError) {
  EXPECT_THAT(error_of<api::Error>([] { api::Plan::from_file("all-gather", {"dtype=float33"}); }),
              Mentions("dtype", "float33"));
}

}  // namespace
}  // namespace meshwright::testing
