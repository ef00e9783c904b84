#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "exec/cuda/check.h"

namespace meshwright::cuda {

/// Calls a function, on its own thread, if a watched call outlasts the limit.
///
/// Any CUDA call may wait for running kernels: when the launch queue is full, or a kernel has to be loaded. If one of
/// those waits for a dead peer, only an abort from another thread lets the call return.
class Watchdog {
 public:
  class Watch {
   public:
    explicit Watch(Watchdog& watchdog) : watchdog_(watchdog) { watchdog.deadline_ = Clock::now() + watchdog.limit_; }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { watchdog_.deadline_ = Clock::time_point::max(); }

   private:
    Watchdog& watchdog_;
  };

  Watchdog(Clock::duration limit, std::function<void()> overdue)
      : limit_(limit), thread_([this, overdue = std::move(overdue)](const std::stop_token& stop) {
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

  Clock::duration limit_;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::jthread thread_;
};

}  // namespace meshwright::cuda
