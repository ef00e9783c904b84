#pragma once

#include <cuda_runtime.h>
#include <poll.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <span>
#include <vector>

#include "tests/exec/stand_in/library/fiber.h"
#include "tests/exec/stand_in/library/rules.h"

namespace stand_in {

using Clock = std::chrono::steady_clock;
using Op = std::function<void()>;

/// One thread that runs the ops of a device's streams, in an order that MESHWRIGHT_STAND_IN_SEED picks.
///
/// It holds work back until the host asks about it or a moment has passed, and then favours some streams over others.
/// So ops that nothing orders do run out of order.
class Gpu {
 public:
  /// The calling thread's, as cudaSetDevice chose.
  static Gpu& current();
  static void select(int number);
  static int count();

  int number() const { return number_; }
  cudaStream_t add_stream();
  void remove_stream(cudaStream_t stream);

  /// As on a real GPU, this blocks while the stream's queue is full.
  void enqueue(cudaStream_t stream, Op op);
  /// Null stands for all streams.
  bool is_idle(cudaStream_t stream);
  void await_idle(cudaStream_t stream);
  /// Ends the holding back, and makes paused ops look again.
  void wake();
  /// While NCCL has yet to put its kernel on the stream, nothing else may use it.
  void reserve(cudaStream_t stream, bool reserved);

  /// What the first op that failed threw. No op runs after that.
  std::string fault();
  void reset();

  /// For ops. Lets other streams run until another op ends, a socket is ready, the time comes or wake() is called.
  void pause(std::span<const pollfd> sockets = {}, Clock::time_point until = Clock::time_point::max());
  std::mt19937& random() { return random_; }

 private:
  explicit Gpu(int number);

  [[noreturn]] void serve();
  [[noreturn]] void serve_stream(CUstream_st& stream);
  bool advance();
  void sleep();
  void require_usable(cudaStream_t stream) const;
  bool idle(cudaStream_t stream) const;

  int number_;
  int alarm_;  // an eventfd
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<CUstream_st>> streams_;  // the most favoured first
  std::mt19937 random_;
  std::string fault_;
  bool hurried_ = false;

  // Only the device's thread uses these.
  CUstream_st* running_ = nullptr;
  bool op_ended_ = false;
  std::vector<pollfd> awaited_;
  Clock::time_point awaited_time_;
};

}  // namespace stand_in
