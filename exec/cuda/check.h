#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <string_view>
#include <thread>

#include "model/base/error.h"

namespace meshwright::cuda {

using Clock = std::chrono::steady_clock;

struct OutOfMemory : RunError {
  using RunError::RunError;
};

inline void check(cudaError_t result, std::string_view doing) {
  if (result == cudaErrorMemoryAllocation) throw OutOfMemory("out of memory while {}", doing);
  if (result != cudaSuccess) throw RunError("CUDA failed while {}: {}", doing, cudaGetErrorString(result));
}

/// Asks until the answer is yes or the time is up. It does not sleep at first, as most waits are shorter than a sleep.
template <class Question>
bool poll_for(Clock::duration limit, const Question& done) {
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  while (!done()) {
    const Clock::duration waited = Clock::now() - start;
    if (waited >= limit) return false;
    if (waited < 200us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 1ms));
    }
  }
  return true;
}

}  // namespace meshwright::cuda
