#include "exec/cpu/streams.h"

#include <sys/prctl.h>

#include <algorithm>

namespace meshwright::cpu {

void Scheduler::raise(Signal& signal) {
  std::unique_lock lock(mutex_);
  ++signal.raised;
  signal.time = Clock::now();
  const bool awaited = signal.waiters > 0;
  lock.unlock();
  if (awaited) raised_.notify_all();
}

bool Scheduler::await(Signal& signal, std::int64_t count, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (signal.raised < count && deadline > Clock::now()) {
    ++signal.waiters;
    raised_.wait_until(lock, deadline, [&] { return signal.raised >= count || failure_; });
    --signal.waiters;
  }
  return signal.raised >= count;
}

void Scheduler::sleep_until(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  failed_.wait_until(lock, deadline, [&] { return failure_.has_value(); });
}

void Scheduler::fail(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = cause;
  raised_.notify_all();
  failed_.notify_all();
}

std::optional<std::string> Scheduler::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Stream::Stream(Scheduler& scheduler) : scheduler_(scheduler), thread_([this] { serve(); }) {}

Stream::~Stream() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  arrived_.notify_one();
  thread_.join();
}

void Stream::enqueue(std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
  }
  arrived_.notify_one();
}

// A sleeper always wakes a little late. Taking that off the next delay keeps a long row of short ones true in total.
void Stream::enqueue_delay(std::chrono::nanoseconds duration) {
  enqueue([this, duration] {
    constexpr Clock::duration kMostCarried = std::chrono::microseconds(200);
    const Clock::time_point deadline = Clock::now() + duration - overslept_;
    if (duration > overslept_) scheduler_.sleep_until(deadline);
    overslept_ = std::min(Clock::now() - deadline, kMostCarried);
  });
}

void Stream::serve() {
  prctl(PR_SET_TIMERSLACK, 1);
  std::deque<std::function<void()>> taken;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      arrived_.wait(lock, [&] { return closing_ || !queue_.empty(); });
      if (queue_.empty()) return;
      taken.swap(queue_);
    }
    for (; !taken.empty(); taken.pop_front()) {
      try {
        if (!scheduler_.failure()) taken.front()();
      } catch (const std::exception& error) {
        scheduler_.fail(error.what());
      }
    }
  }
}

}  // namespace meshwright::cpu
