#include <regex>

#include "model/base/text.h"
#include "sim/search/remedy.h"
#include "tests/sim/predict/random_step.h"

// What we tell a user to type must work when it is typed.
namespace meshwright::testing {
namespace {

TEST(Advice, ARemedyFitsWhenPastedAndTakesTheTimeThatItSays) {
  int remedies = 0;
  for_all(12, [&](Random& random) {
    Value job = changed(
        random_step(random),
        {random.pick(std::vector{"recompute=none", "recompute={layers: 1}", "recompute={modules: [core_attn]}"})});
    const double peak = static_cast<double>(answer_for(job).figures.peak_bytes);
    job = changed(job, {fmt::format("cluster.device.memory={:.0f}", peak * (0.7 + 0.3 * random.unit()))});
    const Planned planned = plan_on_cluster(job);
    const std::optional<Remedy> remedy = cheapest_remedy(planned.plan, planned.cluster);
    if (!remedy) return;
    ++remedies;
    const Answer after = answer_for(changed(job, remedy->changes));
    EXPECT_TRUE(after.figures.fits) << join(remedy->changes, " ") << ' ' << to_json(job);
    EXPECT_NEAR(after.time_s / remedy->time_s, 1, 1e-6) << join(remedy->changes, " ") << ' ' << to_json(job);
  });
  EXPECT_GE(remedies, 8);
}

// Such steps are never planned whole: layouts are ranked by their bounds, and the remedy is extrapolated.
TEST(Advice, SoDoesThatOfAVeryLongStep) {
  for (const char* schedule : {"1f1b", "interleaved"}) {
    const Value job =
        yaml(fmt::format("{{model: llama-3-70b, parallel: {{dp: 2, tp: 2, pp: 8, zero: 1}}, pipeline: {{schedule: "
                         "{}}}, batch: {{global: 4096, seq: 8192}}}}",
                         schedule));
    const Planned planned = plan_on_cluster(job);
    const Remedy remedy = cheapest_remedy(planned.plan, planned.cluster).value();
    const Answer after = answer_for(changed(job, remedy.changes));
    EXPECT_TRUE(after.figures.fits) << join(remedy.changes, " ");
    EXPECT_NEAR(after.time_s / remedy.time_s, 1, 1e-3) << join(remedy.changes, " ");
    EXPECT_NEAR(1.0 * after.figures.peak_bytes / remedy.peak_bytes, 1, 1e-3) << join(remedy.changes, " ");
  }
}

std::optional<FieldError> refusal(const Value& job) {
  try {
    plan_on_cluster(job);
    return std::nullopt;
  } catch (const FieldError& error) {
    return error;
  }
}

/// From "...; 4 or 8 would work, as would batch.micro 1".
std::vector<std::string> offered_changes(const FieldError& error) {
  static const std::regex kOffer(R"((?:; |as would )(?:([a-z_.]+) )?(\d+)(?: or (\d+))?(?= would work|$))");
  const std::string& message = error.cause;
  std::vector<std::string> changes;
  for (std::sregex_iterator offer(message.begin(), message.end(), kOffer), end; offer != end; ++offer) {
    for (const int value : {2, 3}) {
      if ((*offer)[value].matched)
        changes.push_back(((*offer)[1].matched ? offer->str(1) : error.key) + "=" + offer->str(value));
    }
  }
  return changes;
}

TEST(Advice, EachValueThatARefusalOffersWorks) {
  int offers = 0;
  for_all(150, [&](Random& random) {
    const char* key = random.pick(std::vector{"parallel.tp", "parallel.cp", "parallel.ep", "parallel.dp",
                                              "parallel.shard", "batch.global", "batch.micro"});
    const Value job = changed(random_step(random), {"pipeline.schedule=1f1b", "parallel.zero=1",
                                                    fmt::format("{}={}", key, 3 + 2 * random.between(0, 5))});
    const std::optional<FieldError> error = refusal(job);
    if (!error) return;
    for (const std::string& change : offered_changes(*error)) {
      ++offers;
      const std::optional<FieldError> next = refusal(changed(job, {change}));
      EXPECT_FALSE(next) << error->what() << "\nand after " << change << ": " << next->what();
    }
  });
  EXPECT_GE(offers, 100);
}

}  // namespace
}  // namespace meshwright::testing
