#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/job/job.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"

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

/// The file has a JSON object a line, with the key `job`.
void published_runs(benchmark::State& state) {
  const char* given = std::getenv("MESHWRIGHT_TRAINING_RUNS");
  const std::string path = given != nullptr ? given : "data/measurements/training_steps.jsonl";
  std::ifstream rows(path);
  std::vector<Value> jobs;
  for (std::string line; std::getline(rows, line);) jobs.push_back(parse_json(line, {path})["job"]);
  if (jobs.empty()) return state.SkipWithError(("there are no jobs in " + path).c_str());
  std::vector<double> times, plans;
  for ([[maybe_unused]] auto iteration : state) {
    for (const Value& job : jobs) {
      const auto began = std::chrono::steady_clock::now();
      plans.push_back(answer(job) * 1e3);
      times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count());
    }
  }
  std::sort(times.begin(), times.end());
  std::sort(plans.begin(), plans.end());
  state.counters["jobs"] = static_cast<double>(jobs.size());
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
