#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "exec/cuda/check.h"

namespace meshwright::cuda {

/// Calls a function, on its own thread, if a watched call outlasts its limit.
///
/// Any CUDA call may wait for running kernels: when the launch queue is full, or a kernel has to be loaded. If one of
/// those waits for a dead peer, only an abort from another thread lets the call return.
class Watchdog {
 public:
  class Watch {
   public:
    Watch(Watchdog& watchdog, Clock::duration limit) : watchdog_(watchdog) {
      watchdog.deadline_ = Clock::now() + limit;
    }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { watchdog_.deadline_ = Clock::time_point::max(); }

   private:
    Watchdog& watchdog_;
  };

  explicit Watchdog(std::function<void()> overdue)
      : thread_([this, overdue = std::move(overdue)](const std::stop_token& stop) {
          if (runs_out(stop)) overdue();
        }) {}

 private:
  bool runs_out(const std::stop_token& stop) const {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, std::chrono::milliseconds(100), [&] { return stop.stop_requested(); })) {
      if (const Clock::time_point now = Clock::now(); now > deadline_.load()) return true;
    }
    return false;
  }

  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::jthread thread_;
};

}  // namespace meshwright::cuda
