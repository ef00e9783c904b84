#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <numeric>
#include <random>

#include "model/base/document.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"

namespace meshwright {
namespace {

// Peak memory is the process's, so the benchmarks run from the smallest to the largest.
void report(benchmark::State& state, double limit_ms, std::size_t classes) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["classes"] = static_cast<double>(classes);
  state.counters["limit_ms"] = limit_ms;
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) / 1e3;
}

/// Reads the cluster, plans, simulates and explains, as `sim` does.
void job(benchmark::State& state, const std::string& text, double limit_ms) {
  const Value value = parse_document(text, {"benchmark", "."});
  std::size_t classes = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Planned planned = plan_on_cluster(value);
    classes = predict(planned.plan, planned.cluster).simulation.classes.size();
  }
  report(state, limit_ms, classes);
}

/// Each rank works through 8 queues of sends, one at a time from each, and so keeps up to 8 in flight. In each round
/// the ranks send to those a random distance away, and every transfer has a size of its own.
Plan uneven_exchange(Rank ranks, int transfers) {
  constexpr int kInFlight = 8;
  std::mt19937_64 random(1);
  Plan plan{.programs = std::vector<Program>(ranks), .program_of_rank = std::vector<std::int32_t>(ranks)};
  plan.runtime.bare = true;  // NCCL would run a communicator's ops one at a time
  std::iota(plan.program_of_rank.begin(), plan.program_of_rank.end(), 0);
  const GroupId group = plan.add_group({"all", {plan.program_of_rank}});
  Rank distance = 0;
  for (int transfer = 0; transfer < transfers; ++transfer) {
    const Rank from = transfer % ranks;
    const int round = transfer / ranks;
    if (from == 0) distance = 1 + static_cast<Rank>(random() % (ranks - 1));
    const Rank to = (from + distance) % ranks;
    const auto bytes = static_cast<std::int64_t>(1'000'000 + random() % 7'000'000);
    plan.programs[from].ops().push_back({Exchange{.group = group, .sends = {{to, {}, bytes}}}, round % kInFlight});
    plan.programs[to].ops().push_back({Exchange{.group = group, .receives = {{from, {}, bytes}}}, kInFlight + round});
  }
  return plan;
}

void exchange(benchmark::State& state, Rank ranks, int transfers, double limit_ms) {
  const Plan plan = uneven_exchange(ranks, transfers);
  const Cluster cluster = preset_cluster("dgx-h100");
  std::size_t classes = 0;
  for ([[maybe_unused]] auto iteration : state) classes = simulate(plan, cluster, {.fold = false}).classes.size();
  report(state, limit_ms, classes);
}

std::string all_reduce(int ranks) { return fmt::format("{{op: all_reduce, bytes: 1GiB, ranks: {}}}", ranks); }

constexpr auto kUnit = benchmark::kMillisecond;
BENCHMARK_CAPTURE(job, all_reduce_16384_gpus, all_reduce(16'384), 50)->Unit(kUnit);
BENCHMARK_CAPTURE(exchange, 102_ranks_10000_transfers, 102, 10'000, 1'000)->Unit(kUnit);
BENCHMARK_CAPTURE(job, all_reduce_163840_gpus, all_reduce(163'840), 500)->Unit(kUnit);
BENCHMARK_CAPTURE(exchange, 1024_ranks_100000_transfers, 1024, 100'000, 10'000)->Unit(kUnit);
BENCHMARK_CAPTURE(exchange, 1024_ranks_1000000_transfers, 1024, 1'000'000, 100'000)->Unit(kUnit);

}  // namespace
}  // namespace meshwright
