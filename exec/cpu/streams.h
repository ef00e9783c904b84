#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace meshwright::cpu {

using Clock = std::chrono::steady_clock;

/// A count that streams raise and wait for. Events and the turns on a communicator are both made of one.
struct Signal {
  std::int64_t issued = 0;  // raises enqueued; only the issuing thread uses it
  std::int64_t raised = 0;
  Clock::time_point time;  // of the last raise
  int waiters = 0;
};

/// What the streams of one context share: their signals, and the first failure, which stops them all.
class Scheduler {
 public:
  void raise(Signal& signal);
  /// False if the deadline or a failure came first.
  bool await(Signal& signal, std::int64_t count, Clock::time_point deadline = Clock::time_point::max());
  /// A failure cuts it short.
  void sleep_until(Clock::time_point deadline);

  void fail(const std::string& cause);
  std::optional<std::string> failure() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable raised_;
  std::condition_variable failed_;
  std::optional<std::string> failure_;
};

/// A thread that runs work in order. After a failure on any stream it runs no more.
class Stream {
 public:
  explicit Stream(Scheduler& scheduler);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void enqueue(std::function<void()> work);
  void enqueue_delay(std::chrono::nanoseconds duration);

 private:
  void serve();

  Scheduler& scheduler_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::function<void()>> queue_;
  bool closing_ = false;
  Clock::duration overslept_{};
  std::thread thread_;
};

}  // namespace meshwright::cpu
