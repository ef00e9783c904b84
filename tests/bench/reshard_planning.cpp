#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <string>

#include "model/base/document.h"
#include "sim/predict/planning.h"

// Planning time must follow the number of transfers, whatever the number of ranks.
namespace meshwright {
namespace {

void plan(benchmark::State& state, const std::string& text, const std::string& limit) {
  const Value job = parse_document(text, {});
  double transfers = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const Planned planned = plan_on_cluster(job);
    state.SetIterationTime(planned.plan_s);
    transfers = 0;
    for (const Program& program : planned.plan.programs) {
      for (const Op& op : program.ops()) {
        if (const auto* exchange = std::get_if<Exchange>(&op.action))
          transfers += static_cast<double>(exchange->sends.size());
      }
    }
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["sends"] = transfers;
  // Of the process so far, which is why the cases rise in size.
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
  state.SetLabel(limit);
}

void once(benchmark::internal::Benchmark* run) { run->UseManualTime()->Unit(benchmark::kMillisecond)->Iterations(1); }

constexpr const char* kEightPeers =
    "shape: [65536, 8192]\nsrc: {mesh: 2048x8, placements: 'S0,S0'}\ndst: {mesh: 2048x8, ranks: '8-16383,0-7', "
    "placements: 'S0,S1'}\n";
constexpr const char* kAllPairs = "shape: [65536, 65536]\nsrc: S0\ndst: S1\n";

BENCHMARK_CAPTURE(plan, 100k_transfers, std::string(kAllPairs) + "mesh: 317\nstrategy: direct", "")->Apply(once);
BENCHMARK_CAPTURE(plan, 16384_ranks_8_peers, std::string(kEightPeers) + "strategy: direct", "limit 500 ms")
    ->Apply(once);
BENCHMARK_CAPTURE(plan, 16384_ranks_8_peers_auto, kEightPeers, "limit 500 ms")->Apply(once);
BENCHMARK_CAPTURE(plan, 16384_rank_all_gather, "shape: [65536, 1024]\nmesh: 16384\nsrc: S0\ndst: R", "")->Apply(once);
BENCHMARK_CAPTURE(plan, 1M_transfers, std::string(kAllPairs) + "mesh: 1024\nstrategy: direct", "limits 1000 ms, 500 MB")
    ->Apply(once);
BENCHMARK_CAPTURE(plan, 1M_transfers_auto, std::string(kAllPairs) + "mesh: 1024", "limits 1000 ms, 500 MB")
    ->Apply(once);

}  // namespace
}  // namespace meshwright
