#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "model/base/error.h"

namespace meshwright::search {

inline int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

/// Calls `work(i)` for i from 0 to `count` - 1, begun in that order, until a call returns false or is cancelled.
/// Any other exception stops the rest, and is thrown again here.
template <typename Work>
void share_out(std::size_t count, int threads, const Work& work) {
  std::atomic<std::size_t> next = 0;
  std::exception_ptr failure;
  std::mutex mutex;
  const auto take_turns = [&] {
    try {
      for (std::size_t i = next++; i < count && work(i); i = next++) continue;
    } catch (const Cancelled&) {
      next = count;
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
    next = count;
  };
  {
    std::vector<std::jthread> helpers;
    for (std::size_t i = 1; i < std::min<std::size_t>(threads, count); ++i) helpers.emplace_back(take_turns);
    take_turns();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace meshwright::search
