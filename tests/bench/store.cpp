#include "sim/store/store.h"

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

namespace meshwright {
namespace {

constexpr int kRuns = 100'000;

// In memory, as filling it would otherwise wait for the disk 100,000 times.
struct FullStore {
  FullStore() {
    std::filesystem::create_directories(folder);
    Store store(path, Store::Access::kWrite);
    for (int run = 0; run < kRuns; ++run) {
      store.add({.mode = "executed", .name = fmt::format("job {}", run % 50), .summary = std::string(1000, 'x')});
    }
  }
  ~FullStore() { std::filesystem::remove_all(folder); }

  std::string folder = fmt::format("/dev/shm/meshwright-bench-{}", getpid());
  std::string path = folder + "/runs.db";
};

void open_and_list(benchmark::State& state, const RunFilter& filter) {
  static const FullStore kFull;
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(Store(kFull.path, Store::Access::kRead).list(filter));
  state.SetLabel("of 100,000 runs");
}
BENCHMARK_CAPTURE(open_and_list, newest_20, {.limit = 20})->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(open_and_list, one_jobs_2000, {.name = "job 7"})->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(open_and_list, all, {})->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace meshwright
