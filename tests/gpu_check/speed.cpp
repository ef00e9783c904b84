// Usage: gpu_speed [MiB [--no-targets]]. Times the kernels of the back end in MESHWRIGHT_BACKEND_PATH on its first
// device, and a copy on each of the others. It exits with 1 if packing or an element-wise kernel is short of its
// target.
#include <cuda_runtime.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <random>
#include <stdexcept>

#include "model/plan/kernels.h"
#include "tests/exec/conformance/rig.h"

namespace meshwright::testing {
namespace {

using std::int64_t;

constexpr int kRepeats = 10;
constexpr double kPackingTarget = 0.8;      // of a copy's speed
constexpr double kElementWiseTarget = 0.7;  // of the memory's
constexpr int64_t kWidth = 4096;

void must_cuda(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

/// The least of a few trials, after one that warms up.
double best_seconds(const std::function<double()>& trial) {
  trial();
  return std::min({trial(), trial(), trial()}) / kRepeats;
}

/// In bytes a second: two transfers a clock, over the whole bus.
double memory_rate(int device) {
  int kilohertz = 0, bits = 0;
  must_cuda(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, device));
  must_cuda(cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, device));
  return 2e3 * kilohertz * bits / 8;
}

class Speeds {
 public:
  Speeds(int device, int devices, int64_t bytes)
      : rig_(device, devices),
        bytes_(bytes),
        rows_(bytes / 2 / kWidth),
        from_(block(MW_BFLOAT16, bytes)),
        to_(block(MW_BFLOAT16, bytes)),
        memory_rate_(memory_rate(device)) {
    must_cuda(cudaSetDevice(device));
    copy_rate_ = 2.0 * static_cast<double>(bytes) / device_copy_seconds();
    fmt::print("{:<40}{:>10}{:>12}{:>12}\n", fmt::format("cuda:{}, {} MiB read and written", device, bytes >> 20),
               "GB/s", "of a copy", "of memory");
    report("cudaMemcpyAsync, device to device", 2 * bytes, 2.0 * static_cast<double>(bytes) / copy_rate_);
    report("our copy", 2 * bytes, copy_seconds(from_, to_));
  }

  bool packing() {
    bool reached = cut_columns("pack 8 column blocks, 1 KiB rows", 8, false) >= kPackingTarget;
    reached &= cut_columns("unpack them", 8, true) >= kPackingTarget;
    reached &= cut_columns("pack 32 column blocks, 256 B rows", 32, false) >= kPackingTarget;
    reached &= cut_columns("pack 4096 boxes, 1 KiB rows", 8, false, std::min<int64_t>(512, rows_)) >= kPackingTarget;
    fmt::print("Packing {} {:.0f}% of a copy.\n", reached ? "reaches" : "is SHORT of", 100 * kPackingTarget);
    return reached;
  }

  void casts() {
    const Tensor wide = block(MW_FLOAT32, 2 * bytes_);
    report("copy with 2-byte alignment", 2 * bytes_, copy_seconds(from_.part(1, from_.count - 1), to_));
    report("cast float32 to bfloat16", 3 * bytes_, copy_seconds(wide, to_));
    report("add bfloat16 into float32", 5 * bytes_, copy_seconds(from_, wide, MW_SUM));
  }

  bool element_wise() {
    using namespace kernels;
    bool reached = true;
    const auto time = [&](std::string_view name, int64_t bytes, const std::vector<Tensor>& operands,
                          const std::vector<int64_t>& integers, const Reals& reals = {}) {
      const double rate = report(name, bytes, kernel_seconds(name, operands, integers, reals));
      reached &= rate >= kElementWiseTarget * memory_rate_;
    };
    const Tensor other = block(MW_BFLOAT16, bytes_), wide = block(MW_FLOAT32, 2 * bytes_), one = rig_.put({1});
    const Tensor gains = block(MW_BFLOAT16, 2 * kWidth), inverses = block(MW_FLOAT32, 4 * rows_);
    time(kAdd, 3 * bytes_, {from_, other, to_}, {from_.count});
    time(kRmsNorm, 2 * bytes_, {from_, gains, to_, inverses}, {rows_, kWidth}, {1e-5});
    time(kRmsNormBackward, 3 * bytes_, {from_, gains, inverses, other, to_}, {rows_, kWidth});
    time(kRotary, 2 * bytes_, {from_, wide, to_}, {rows_, 128, kWidth / 128, kWidth / 128, 128}, {1});
    time(kSwiglu, 3 * bytes_ / 2, {from_, to_}, {rows_, kWidth / 2});
    time(kSwigluBackward, 5 * bytes_ / 2, {from_, other, to_}, {rows_, kWidth / 2});
    const int64_t part = from_.count / 4;
    const auto quarter = [&](int number) { return wide.part(number * part, part); };
    time(kAdamW, 30 * part, {quarter(0), one, one, quarter(1), quarter(2), quarter(3), to_}, {part},
         {1e-3, 0.9, 0.95, 1e-8, 0.1});
    fmt::print("Element-wise kernels {} {:.0f}% of the memory's speed.\n", reached ? "reach" : "are SHORT of",
               100 * kElementWiseTarget);
    return reached;
  }

  void products() {
    const auto side = std::min<int64_t>(8192, std::bit_floor<std::uint64_t>(rows_) / 4);
    const auto print = [](const std::string& name, double operations, double seconds) {
      fmt::print("{:<40}{:>10.1f} TFLOP/s\n", name, operations / seconds / 1e12);
    };
    print(fmt::format("matmul, bfloat16, {0} x {0} x {0}", side), 2 * std::pow(side, 3),
          kernel_seconds(kernels::kMatmul, {from_, from_, to_}, {side, side, side, 0, 1}, {1}));
    const int64_t seq = side / 2;
    print(fmt::format("attention, 32 heads of 128, seq {}", seq), 2 * std::pow(seq, 2) * kWidth,
          kernel_seconds(kernels::kAttention, {from_, to_, block(MW_FLOAT32, seq * 32 * 4)}, {1, seq, 32, 8, 128, seq},
                         {0.1}));
  }

 private:
  /// Full of random values: on zeros a GPU draws less power, and so clocks higher. Only bfloat16 has negative ones.
  Tensor block(MwDType dtype, int64_t bytes) const {
    void* memory = nullptr;
    must(rig_.backend.allocate(rig_.context, MW_DEVICE, bytes, &memory));
    const Tensor whole{static_cast<char*>(memory), bytes / element_size(dtype), dtype};
    std::mt19937 random(1);
    std::normal_distribution normal;
    Reals values(std::min<int64_t>(whole.count, 100'003));
    for (double& value : values) value = dtype == MW_BFLOAT16 ? normal(random) : std::abs(normal(random));
    const Tensor some = rig_.put(values, dtype);
    std::vector<MwMove> moves;
    for (int64_t at = 0; at < whole.count; at += some.count)
      moves.push_back({some.data, whole.part(at, 0).data, std::min(some.count, whole.count - at), nullptr, 0});
    rig_.launch(plain_copy(moves, some, whole), rig_.stream);
    rig_.finish(rig_.stream);
    return whole;
  }

  /// Returns the bytes a second.
  double report(std::string_view name, int64_t bytes, double seconds) const {
    const double rate = static_cast<double>(bytes) / seconds;
    fmt::print("{:<40}{:>10.1f}{:>11.0f}%{:>11.0f}%\n", name, rate / 1e9, 100 * rate / copy_rate_,
               100 * rate / memory_rate_);
    std::fflush(stdout);
    return rate;
  }

  double device_copy_seconds() const {
    cudaStream_t stream = nullptr;
    cudaEvent_t start = nullptr, end = nullptr;
    must_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (cudaEvent_t* event : {&start, &end}) must_cuda(cudaEventCreateWithFlags(event, cudaEventDefault));
    return best_seconds([&] {
      must_cuda(cudaEventRecord(start, stream));
      for (int i = 0; i < kRepeats; ++i)
        must_cuda(cudaMemcpyAsync(to_.data, from_.data, bytes_, cudaMemcpyDefault, stream));
      must_cuda(cudaEventRecord(end, stream));
      must_cuda(cudaStreamSynchronize(stream));
      float milliseconds = 0;
      must_cuda(cudaEventElapsedTime(&milliseconds, start, end));
      return milliseconds * 1e-3;
    });
  }

  double seconds_of(MwTask* task) const {
    must(rig_.backend.launch(rig_.context, task, rig_.stream));  // which may load cuBLAS
    return best_seconds([&] {
      MwEvent* start = rig_.record(rig_.stream);
      for (int i = 0; i < kRepeats; ++i) must(rig_.backend.launch(rig_.context, task, rig_.stream));
      MwEvent* end = rig_.record(rig_.stream);
      rig_.finish(rig_.stream);
      int64_t nanoseconds = 0;
      must(rig_.backend.elapsed(rig_.context, start, end, &nanoseconds));
      return static_cast<double>(nanoseconds) * 1e-9;
    });
  }

  double copy_seconds(const Tensor& from, const Tensor& to, MwReduction reduction = MW_NO_REDUCTION) const {
    const std::vector<MwMove> moves{{from.data, to.data, from.count, nullptr, 0}};
    MwCopy copy = plain_copy(moves, from, to);
    copy.combine = reduction;
    return seconds_of(rig_.prepare(copy));
  }

  double kernel_seconds(std::string_view name, const std::vector<Tensor>& operands,
                        const std::vector<int64_t>& integers, const Reals& reals) const {
    return seconds_of(rig_.prepare(name, operands, integers, reals));
  }

  /// Between a matrix and its blocks, laid end to end: what a reshard does around an all-to-all.
  double cut_columns(const std::string& name, int64_t blocks, bool unpack, int64_t bands = 1) const {
    const int64_t height = rows_ / bands, width = kWidth / blocks;
    const MwAxis rows = unpack ? MwAxis{height, width, kWidth} : MwAxis{height, kWidth, width};
    std::vector<MwMove> moves;
    for (int64_t box = 0; box < bands * blocks; ++box) {
      const int64_t spread = box / blocks * height * kWidth + box % blocks * width, packed = box * height * width;
      moves.push_back(
          {from_.part(unpack ? packed : spread, 0).data, to_.part(unpack ? spread : packed, 0).data, width, &rows, 1});
    }
    return report(name, 4 * bands * height * kWidth, seconds_of(rig_.prepare(plain_copy(moves, from_, to_)))) /
           copy_rate_;
  }

  Rig rig_;
  int64_t bytes_, rows_;
  Tensor from_, to_;
  double memory_rate_;
  double copy_rate_ = 0;
};

}  // namespace
}  // namespace meshwright::testing

int main(int count, char** arguments) try {
  const std::int64_t mebibytes = count > 1 ? std::atoi(arguments[1]) : 512;
  if (mebibytes < 1) throw std::runtime_error("the size must be a number of MiB");
  std::int32_t devices = 0;
  meshwright::testing::must(meshwright::testing::backend_under_test().device_count(&devices));
  meshwright::testing::Speeds speeds(0, devices, mebibytes << 20);
  const bool packs = speeds.packing();
  speeds.casts();
  const bool reached = speeds.element_wise() && packs;
  speeds.products();
  for (int device = 1; device < devices; ++device)
    const meshwright::testing::Speeds other(device, devices, mebibytes << 20);
  return reached || (count > 2 && std::string_view(arguments[2]) == "--no-targets") ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu_speed: {}\n", error.what());
  return 3;
}
