#include "model/training/failures.h"

#include <cmath>

#include "model/base/document.h"
#include "sim/kinds/train.h"
#include "sim/predict/planning.h"
#include "tests/support/property.h"

namespace meshwright {
namespace {

// Young's interval, sqrt(2 x save x MTBF), holds where both it and a save are short beside the MTBF.
TEST(Failures, RareOnesGiveYoungsInterval) {
  const FailureCosts costs{.mtbf_s = 1e7, .save_s = 20};
  EXPECT_NEAR(static_cast<double>(best_interval(costs, 2)), 1e4, 10);
  EXPECT_NEAR(1 - goodput(costs, 2e4), std::sqrt(2 * 20 / 1e7), 1e-5);
}

TEST(Failures, GoodputIsThatOfARunPlayedOut) {
  testing::for_all(5, [](testing::Random& random) {
    const FailureCosts costs{1000, 200 * random.unit(), 100 * random.unit(), 50 * random.unit()};
    const double interval_s = 100 + 500 * random.unit();
    double kept_s = 0, spent_s = 0;
    for (int failure = 0; failure < 40'000; ++failure) {
      const double alive_s = -costs.mtbf_s * std::log1p(-random.unit());
      spent_s += alive_s;
      kept_s += interval_s *
                std::max(0.0, std::floor((alive_s - costs.restart_s - costs.load_s) / (interval_s + costs.save_s)));
    }
    EXPECT_NEAR(goodput(costs, interval_s), kept_s / spent_s, 0.01);
  });
}

TEST(Failures, StretchTheBudgetByACheckpointThatTheDisksPace) {
  const std::string job =
      "{model: llama-3-8b, parallel: {dp: 16, zero: 1}, cluster: {preset: dgx-h100, disk: {write: 1GB/s}}, budget: "
      "{tokens: 1B";
  const auto cost_of = [](const std::string& text) {
    return budget_cost(plan_on_cluster(parse_document(text, {"job"})).plan, 10).value_or(BudgetCost{});
  };
  const BudgetCost plain = cost_of(job + "}}"), failing = cost_of(job + ", failures: {mtbf: 1600h, restart: 10min}}}");
  const Goodput found = failing.failures.value_or(Goodput{});
  EXPECT_EQ(found.costs.mtbf_s, 100 * 3600);
  EXPECT_EQ(found.costs.checkpoint_bytes, 14 * 8'030'261'248);
  EXPECT_NEAR(found.costs.save_s, 14 * 8.03 / 2, 0.5);  // two nodes
  EXPECT_DOUBLE_EQ(failing.days * found.goodput, plain.days);
}

}  // namespace
}  // namespace meshwright
