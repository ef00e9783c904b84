#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/job/job.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/accuracy/published_runs.h"

namespace meshwright {
namespace {

/// Plans, simulates and explains, as `sim` does. Returns the seconds that planning took.
double answer(const Value& job) {
  const Planned planned = plan_on_cluster(job);
  benchmark::DoNotOptimize(predict(planned.plan, planned.cluster));
  return planned.plan_s;
}

// Peak memory is the process's, so the benchmark that has a limit on it runs first.
void llama_405b(benchmark::State& state, const std::string& change, double limit_ms) {
  Value job = *bundled_document("examples", "llama-405b");
  if (!change.empty()) apply_override(job, change);
  double plan_s = 0;
  for ([[maybe_unused]] auto iteration : state) plan_s = answer(job);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["limit_ms"] = limit_ms;
  state.counters["plan_ms"] = plan_s * 1e3;
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) / 1e3;
}

void published_runs(benchmark::State& state) {
  const std::vector<testing::PublishedRun> runs = testing::read_published_runs();
  if (runs.empty()) return state.SkipWithError("run it in the repository's root, where data/measurements is");
  std::vector<double> times, plans;
  for ([[maybe_unused]] auto iteration : state) {
    for (const testing::PublishedRun& run : runs) {
      const auto began = std::chrono::steady_clock::now();
      plans.push_back(answer(run.job) * 1e3);
      times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count());
    }
  }
  std::sort(times.begin(), times.end());
  std::sort(plans.begin(), plans.end());
  state.counters["jobs"] = static_cast<double>(runs.size());
  state.counters["median_ms"] = times[times.size() / 2];
  state.counters["median_limit_ms"] = 20;
  state.counters["median_plan_ms"] = plans[plans.size() / 2];
  state.counters["longest_ms"] = times.back();
}

BENCHMARK_CAPTURE(llama_405b, 16384_gpus_in_500_MB, "", 1'000)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(llama_405b, with_one_slow_gpu, "cluster.slow_devices=[{rank: 5000, slowdown: 1.3}]", 5'000)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(published_runs)->Iterations(1)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace meshwright
