#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "exec/runtime/backends.h"
#include "model/base/error.h"

namespace meshwright {
namespace {

constexpr std::int64_t kPackedBytes = std::int64_t{64} << 20;
constexpr std::int64_t kRowsApart = 4;  // as when a matrix is cut by columns among four ranks

// One strided box, copied by the CPU back end.
class Packing {
 public:
  Packing(std::int64_t row_bytes, bool unpacks) : cpu_(*find_backend("cpu").calls) {
    const MwContextOptions options{.ranks = 1, .local_ranks = 1, .address = "127.0.0.1", .timeout_s = 60};
    require(cpu_.open(&options, &context_));
    require(cpu_.allocate(context_, MW_DEVICE, kRowsApart * kPackedBytes, &spread_));
    require(cpu_.allocate(context_, MW_DEVICE, kPackedBytes, &packed_));
    MwAxis rows{kPackedBytes / row_bytes, kRowsApart * row_bytes, row_bytes};
    if (unpacks) std::swap(rows.from_stride, rows.to_stride);
    const MwMove move{unpacks ? packed_ : spread_, unpacks ? spread_ : packed_, row_bytes, &rows, 1};
    const MwCopy copy{.moves = &move,
                      .move_count = 1,
                      .from_dtype = MW_UINT8,
                      .to_dtype = MW_UINT8,
                      .combine = MW_NO_REDUCTION,
                      .multiply = 1,
                      .divide = 1};
    require(cpu_.prepare_copy(context_, &copy, &task_));
    require(cpu_.create_stream(context_, &stream_));
    require(cpu_.create_event(context_, &end_));
  }
  ~Packing() { cpu_.close(context_); }

  double box_seconds() {
    return seconds_of([&] { return cpu_.launch(context_, task_, stream_); });
  }
  double memcpy_seconds() {
    const auto copy = [](void* self) {
      std::memcpy(static_cast<Packing*>(self)->packed_, static_cast<Packing*>(self)->spread_, kPackedBytes);
    };
    return seconds_of([&] { return cpu_.host_call(context_, copy, this, stream_); });
  }

 private:
  void require(MwStatus status) const {
    if (status != MW_OK) throw RunError(cpu_.last_error());
  }

  // In the CPU time of the stream's thread, which other programs disturb less than the clock.
  template <typename Enqueue>
  double seconds_of(const Enqueue& enqueue) {
    const auto stamp = [](void* time) { clock_gettime(CLOCK_THREAD_CPUTIME_ID, static_cast<timespec*>(time)); };
    timespec before{}, after{};
    require(cpu_.host_call(context_, stamp, &before, stream_));
    require(enqueue());
    require(cpu_.host_call(context_, stamp, &after, stream_));
    require(cpu_.record(context_, end_, stream_));
    require(cpu_.event_wait(context_, end_, 60'000'000'000));
    return static_cast<double>(after.tv_sec - before.tv_sec) +
           static_cast<double>(after.tv_nsec - before.tv_nsec) * 1e-9;
  }

  const MwBackend& cpu_;
  MwContext* context_ = nullptr;
  void* spread_ = nullptr;
  void* packed_ = nullptr;
  MwTask* task_ = nullptr;
  MwStream* stream_ = nullptr;
  MwEvent* end_ = nullptr;
};

void copy_rows(benchmark::State& state, bool unpacks) {
  Packing packing(state.range(0), unpacks);
  double box = 1e9, plain = 1e9;
  for ([[maybe_unused]] auto round : state) {
    plain = std::min(plain, packing.memcpy_seconds());
    box = std::min(box, packing.box_seconds());
    state.SetIterationTime(box);
  }
  state.counters["GB/s"] = kPackedBytes / box * 1e-9;
  state.counters["memcpy GB/s"] = kPackedBytes / plain * 1e-9;
  state.counters["share (>= 0.7)"] = plain / box;
}

void row_sizes(benchmark::internal::Benchmark* cases) {
  cases->ArgName("row_bytes")->Arg(256)->Arg(1000)->Arg(4096)->Arg(65536);
  cases->Iterations(25)->UseManualTime()->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(copy_rows, pack, false)->Apply(row_sizes);
BENCHMARK_CAPTURE(copy_rows, unpack, true)->Apply(row_sizes);

}  // namespace
}  // namespace meshwright
