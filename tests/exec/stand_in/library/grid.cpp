#include <algorithm>
#include <array>
#include <numeric>

#include "tests/exec/stand_in/library/gpu.h"

constinit thread_local dim3 threadIdx, blockIdx, gridDim;

namespace stand_in {
namespace {

constexpr unsigned kLanes = 32;

/// Runs the lanes of a warp one after another, each as far as its next shuffle. Nothing else keeps them in step.
class Warp {
 public:
  Warp() {
    for (unsigned lane = 0; lane < kLanes; ++lane) fibers_.emplace_back(64 << 10, [this, lane] { serve(lane); });
  }

  void run(const Op& thread, unsigned first_thread, std::span<const unsigned> lanes) {
    thread_ = &thread;
    do {
      shuffling_ = 0;
      for (const unsigned lane : lanes) {
        threadIdx.x = first_thread + lane;
        fibers_[lane].resume();
      }
      require(shuffling_ == 0 || shuffling_ == kLanes, "only {} lanes of a warp reached a shuffle", shuffling_);
      published_ = offered_;
    } while (shuffling_ > 0);
  }

  float shuffle(float value, int distance) {
    const unsigned lane = threadIdx.x % kLanes;
    offered_[lane] = value;
    ++shuffling_;
    fibers_[lane].yield();
    return published_[(lane ^ distance) % kLanes];
  }

 private:
  [[noreturn]] void serve(unsigned lane) {
    while (true) {
      (*thread_)();
      fibers_[lane].yield();
    }
  }

  std::deque<Fiber> fibers_;
  const Op* thread_ = nullptr;
  unsigned shuffling_ = 0;
  std::array<float, kLanes> offered_{}, published_{};
};

/// Of the device whose thread this is. A kernel that fails takes it along, as some of its lanes are stuck.
thread_local std::unique_ptr<Warp> idle_warp;
thread_local Warp* running_warp = nullptr;

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), Gpu::current().random());
  return order;
}

void run_grid(unsigned blocks, unsigned threads, const Op& thread) {
  gridDim = blocks;
  threadIdx = blockIdx = 0;
  // Only a lone thread runs on the stream's own fiber, where it can sleep while other streams go on.
  if (blocks == 1 && threads == 1) return thread();
  std::unique_ptr<Warp> warp = idle_warp ? std::move(idle_warp) : std::make_unique<Warp>();
  running_warp = warp.get();
  const std::vector<unsigned> lanes = shuffled(kLanes);
  const std::vector<unsigned> warps = shuffled(threads / kLanes);
  for (const unsigned block : shuffled(blocks)) {
    blockIdx = block;
    for (const unsigned number : warps) warp->run(thread, number * kLanes, lanes);
  }
  idle_warp = std::move(warp);
}

}  // namespace

cudaError_t launch_grid(const cudaLaunchConfig_t& config, Op thread) {
  const unsigned blocks = config.gridDim.x;
  const unsigned threads = config.blockDim.x;
  const bool launched = attempt([&] {
    require(blocks >= 1 && blocks < 1U << 31 && threads >= 1 && threads <= 1024, "a grid of {} x {} threads is invalid",
            blocks, threads);
    require(threads % kLanes == 0 || (blocks == 1 && threads == 1), "it plays whole warps, or one lone thread");
    Gpu::current().enqueue(config.stream, [=, thread = std::move(thread)] { run_grid(blocks, threads, thread); });
  });
  return launched ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace stand_in

float __shfl_xor_sync(unsigned /*lanes*/, float value, int distance) {
  return stand_in::running_warp->shuffle(value, distance);
}

// Longer than asked, which spares the CPU. A delay's last stretch is not slept, so it still ends about on time.
void __nanosleep(unsigned nanoseconds) {
  stand_in::Gpu::current().pause({}, stand_in::Clock::now() + 2 * std::chrono::nanoseconds(nanoseconds));
}

std::int64_t __globaltimer() { return std::chrono::nanoseconds(stand_in::Clock::now().time_since_epoch()).count(); }
