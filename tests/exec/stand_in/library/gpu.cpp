#include "tests/exec/stand_in/library/gpu.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <map>
#include <thread>

#include "tests/exec/stand_in/library/memory.h"

struct CUstream_st {
  std::deque<stand_in::Op> ops;
  std::unique_ptr<stand_in::Fiber> fiber;
  bool reserved = false;
};

namespace stand_in {
namespace {

constexpr std::size_t kQueueLength = 1024;
constexpr auto kHeldBack = std::chrono::milliseconds(2);

thread_local Gpu* selected = nullptr;

}  // namespace

int Gpu::count() { return static_cast<int>(setting("GPUS", 16)); }

// A device lasts as long as the process, as its thread may be in the middle of an op at exit.
void Gpu::select(int number) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu*>;
  if (selected != nullptr && selected->number_ == number) return;
  require(number >= 0 && number < count(), "there is no device {}", number);
  const std::lock_guard lock(mutex);
  if (!gpus.contains(number)) gpus[number] = new Gpu(number);
  selected = gpus[number];
}

Gpu& Gpu::current() {
  if (selected == nullptr) select(0);
  return *selected;
}

Gpu::Gpu(int number) : number_(number), alarm_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  reset();
  std::thread([this] { serve(); }).detach();
}

void Gpu::reset() {
  const std::lock_guard lock(mutex_);
  fault_.clear();
  random_.seed(setting("SEED", 1) * 1000 + number_);
}

std::string Gpu::fault() {
  const std::lock_guard lock(mutex_);
  return fault_;
}

cudaStream_t Gpu::add_stream() {
  auto stream = std::make_shared<CUstream_st>();
  stream->fiber = std::make_unique<Fiber>(1 << 20, [this, &own = *stream] { serve_stream(own); });
  const std::lock_guard lock(mutex_);
  return streams_.emplace_back(std::move(stream)).get();
}

void Gpu::remove_stream(cudaStream_t stream) {
  await_idle(stream);
  const std::lock_guard lock(mutex_);
  std::erase_if(streams_, [&](const auto& own) { return own.get() == stream; });
}

void Gpu::require_usable(cudaStream_t stream) const {
  require(std::any_of(streams_.begin(), streams_.end(), [&](const auto& own) { return own.get() == stream; }),
          "the stream is not one of the current device's");
  require(!stream->reserved, "a stream was used before the NCCL call on it had reached ncclSuccess");
}

void Gpu::reserve(cudaStream_t stream, bool reserved) {
  const std::lock_guard lock(mutex_);
  if (reserved) require_usable(stream);
  stream->reserved = reserved;
}

void Gpu::enqueue(cudaStream_t stream, Op op) {
  std::unique_lock lock(mutex_);
  require_usable(stream);
  changed_.wait(lock, [&] { return stream->ops.size() < kQueueLength; });
  stream->ops.push_back(std::move(op));
  if (stream->ops.size() > 1) return;
  changed_.notify_all();
  eventfd_write(alarm_, 1);
}

bool Gpu::idle(cudaStream_t stream) const {
  if (stream != nullptr) return stream->ops.empty();
  return std::all_of(streams_.begin(), streams_.end(), [](const auto& own) { return own->ops.empty(); });
}

bool Gpu::is_idle(cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  return idle(stream);
}

void Gpu::await_idle(cudaStream_t stream) {
  wake();
  std::unique_lock lock(mutex_);
  if (stream != nullptr) require_usable(stream);
  changed_.wait(lock, [&] { return idle(stream); });
}

void Gpu::wake() {
  const std::lock_guard lock(mutex_);
  hurried_ = !idle(nullptr);
  changed_.notify_all();
  eventfd_write(alarm_, 1);
}

void Gpu::serve() {
  selected = this;
  allow_device_memory(true);
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return !idle(nullptr); });
      changed_.wait_for(lock, kHeldBack, [&] { return hurried_; });
      std::shuffle(streams_.begin(), streams_.end(), random_);
    }
    while (!is_idle(nullptr)) {
      if (!advance()) sleep();
    }
  }
}

/// Takes one op to its end, from the most favoured stream that can.
bool Gpu::advance() {
  std::vector<std::shared_ptr<CUstream_st>> busy;
  {
    const std::lock_guard lock(mutex_);
    if (random_() % 16 == 0) std::shuffle(streams_.begin(), streams_.end(), random_);
    std::copy_if(streams_.begin(), streams_.end(), std::back_inserter(busy),
                 [](auto& own) { return !own->ops.empty(); });
  }
  awaited_ = {{alarm_, POLLIN, 0}};
  awaited_time_ = Clock::time_point::max();
  op_ended_ = false;
  for (auto stream = busy.begin(); stream != busy.end() && !op_ended_; ++stream) {
    running_ = stream->get();
    running_->fiber->resume();
  }
  return op_ended_;
}

void Gpu::serve_stream(CUstream_st& stream) {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      Op op = std::move(stream.ops.front());
      const bool healthy = fault_.empty();
      lock.unlock();
      const bool fails = healthy && !attempt(op);
      op = nullptr;
      lock.lock();
      if (fails && fault_.empty()) fault_ = last_message();
      stream.ops.pop_front();
      if (idle(nullptr)) hurried_ = false;
      if (stream.ops.empty() || stream.ops.size() + 1 == kQueueLength) changed_.notify_all();
    }
    op_ended_ = true;
    stream.fiber->yield();
  }
}

void Gpu::pause(std::span<const pollfd> sockets, Clock::time_point until) {
  awaited_.insert(awaited_.end(), sockets.begin(), sockets.end());
  awaited_time_ = std::min(awaited_time_, until);
  running_->fiber->yield();
  require(fault().empty(), "another op failed");
}

void Gpu::sleep() {
  using namespace std::chrono;
  const nanoseconds left = std::clamp<nanoseconds>(awaited_time_ - Clock::now(), 0ns, 500ms);
  const timespec limit{0, left.count()};
  ppoll(awaited_.data(), awaited_.size(), &limit, nullptr);
  eventfd_t ignored = 0;
  eventfd_read(alarm_, &ignored);
}

}  // namespace stand_in
