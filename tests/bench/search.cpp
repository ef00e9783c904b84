#include "sim/search/search.h"

#include <benchmark/benchmark.h>

#include <ctime>

#include "model/base/document.h"

namespace meshwright {
namespace {

/// Ten times what Calculon's closed formula covers on a core.
constexpr double kCoveredGoal = 5'750;

/// The whole answer: the top ten, the front and the explanation.
void search(benchmark::State& state, std::string_view keys, double limit_s, bool prune) {
  const Value job = parse_document(keys, {"job"});
  SearchResult result;
  const std::clock_t began = std::clock();
  for ([[maybe_unused]] auto iteration : state) result = search_layouts(job, {.prune = prune});
  const double core_s = static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
  state.counters["core_s"] = core_s;
  state.counters["covered"] = static_cast<double>(result.covered);
  state.counters["simulated"] = static_cast<double>(result.simulated);
  state.counters["simulated_a_s"] = static_cast<double>(result.simulated) / result.wall_s;
  if (!prune) return;
  state.counters["limit_s"] = limit_s;
  state.counters["covered_a_core_s"] = static_cast<double>(result.covered) / core_s;
  state.counters["goal_a_core_s"] = kCoveredGoal;
}

BENCHMARK_CAPTURE(search, llama_70b_on_512, "{model: llama-3-70b, gpus: 512, batch: {global: 1024, seq: 8192}}", 10,
                  true)
    ->Iterations(1)
    ->Unit(benchmark::kSecond)
    ->UseRealTime();
BENCHMARK_CAPTURE(search, llama_405b_on_16384, "{model: llama-3.1-405b, gpus: 16384, batch: {global: 2048, seq: 8192}}",
                  60, true)
    ->Iterations(1)
    ->Unit(benchmark::kSecond)
    ->UseRealTime();
BENCHMARK_CAPTURE(search, llama_70b_part_unpruned,
                  "{model: llama-3-70b, gpus: 512, batch: {global: 1024, seq: 8192, micro: 1}, recompute: none,"
                  " parallel: {tp: 8, cp: 1, offload: none}}",
                  0, false)
    ->Iterations(1)
    ->Unit(benchmark::kSecond)
    ->UseRealTime();

}  // namespace
}  // namespace meshwright
