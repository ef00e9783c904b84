#include <algorithm>

#include "model/base/units.h"
#include "tests/sim/predict/random_step.h"

// What must hold between the answers for two jobs, whatever their figures are.
namespace meshwright::testing {
namespace {

/// Ops that start sooner can meet in another order, which costs a little on real machines too.
constexpr double kReordering = 1.02;

TEST(Laws, FasterHardwareIsNeverSlower) {
  for_all(25, [](Random& random) {
    const Value job = random_step(random);
    const Cluster cluster = plan_on_cluster(job).cluster;
    const std::pair<const char*, double> rates[] = {{"nic.bandwidth", cluster.nic.bandwidth},
                                                    {"nvlink.bandwidth", cluster.nvlink.bandwidth},
                                                    {"pcie.bandwidth", cluster.pcie.bandwidth},
                                                    {"device.memory_bandwidth", cluster.device.memory_bandwidth},
                                                    {"device.tflops.bf16", cluster.device.fp16_flops / 1e12}};
    const double before = answer_for(job).time_s;
    for (const auto& [key, rate] : rates) {
      const std::string change = fmt::format("cluster.{}={:.0f}", key, rate * (1.2 + 2 * random.unit()));
      EXPECT_LE(answer_for(changed(job, {change})).time_s, before * kReordering) << change << ' ' << to_json(job);
    }
  });
}

TEST(Laws, AFasterLinkIsNeverSlowerWithoutNvLink) {
  for_all(10, [](Random& random) {
    const Value job = changed(random_step(random), {random.chance() ? "cluster=l40s" : "cluster=rtx-4090"});
    for (const char* key : {"nic", "pcie"}) {
      double before = std::numeric_limits<double>::infinity();
      // Past the speed of the other link, where the limit moves from one to the other.
      for (const int rate : {12, 24, 48, 96}) {
        const std::string change = fmt::format("cluster.{}.bandwidth={}GB/s", key, rate);
        const double time_s = answer_for(changed(job, {change})).time_s;
        EXPECT_LE(time_s, std::exchange(before, time_s) * kReordering) << change << ' ' << to_json(job);
      }
    }
  });
}

/// Either each rung needs no more memory than the one before, or its answer has a note that holds `reason`.
void expect_falling_memory(const Value& job, const std::vector<std::string>& rungs, std::string_view reason) {
  std::optional<std::int64_t> before;
  for (const std::string& rung : rungs) {
    const TrainingPrediction figures = answer_for(changed(job, {rung})).figures;
    const bool says_why =
        std::ranges::any_of(figures.notes, [&](const std::string& note) { return note.find(reason) != note.npos; });
    // The allocator's slack moves by a few segments either way.
    EXPECT_TRUE(!before || figures.peak_bytes <= *before + *before / 50 || says_why)
        << rung << " needs " << format_bytes(figures.peak_bytes) << ", up from " << format_bytes(*before) << ": "
        << to_json(job);
    before = figures.peak_bytes;
  }
}

TEST(Laws, MoreShardingNeverNeedsMoreMemoryUnlessTheAnswerSaysWhy) {
  for_all(25, [](Random& random) {
    expect_falling_memory(random_step(random),
                          {"parallel.zero=0", "parallel.zero=1", "parallel.zero=2", "parallel.zero=3"},
                          "more memory than ZeRO");
  });
}

TEST(Laws, MoreRecomputationNeverNeedsMoreMemoryUnlessTheAnswerSaysWhy) {
  for_all(25, [](Random& random) {
    const Value job = random_step(random);
    expect_falling_memory(job, {"recompute=none", "recompute=selective"}, "Recomputation saves little");
    expect_falling_memory(job, {"recompute=none", "recompute={layers: 1}", "recompute=full"},
                          "Recomputation saves little");
  });
}

}  // namespace
}  // namespace meshwright::testing
