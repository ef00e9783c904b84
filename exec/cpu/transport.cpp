#include "exec/cpu/transport.h"

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <future>
#include <string_view>

#include "model/base/error.h"

namespace meshwright::cpu {
namespace {

// The runtime judges when a run is stuck, and aborts.
constexpr std::chrono::hours kNoTimeLimit(24 * 365);

struct PairAddress {
  std::array<char, 64> host = {};
  std::int64_t size = 0;
  char bytes[gloo::transport::Address::kMaxByteSize] = {};
};

// Gloo's messages start with a source location in brackets.
RunError connection_error(std::int32_t rank, const std::exception& error) {
  std::string_view cause = error.what();
  if (cause.starts_with('[')) cause.remove_prefix(std::min(cause.size(), cause.find(']') + 2));
  return RunError("the connection to rank {} failed: {}", rank, cause);
}

// Gloo's thread spins while another holds a connection's lock. If waking up let it take that other thread's core, it
// would spin for a whole time slice. A batch thread never preempts, and Gloo's inherits the policy from its maker.
std::shared_ptr<gloo::transport::Device> make_device(const char* address) {
  gloo::transport::tcp::attr where;
  where.hostname = address;
  return std::async(std::launch::async,
                    [&] {
                      const sched_param no_priority{};
                      sched_setscheduler(0, SCHED_BATCH, &no_priority);
                      return gloo::transport::tcp::CreateDevice(where);
                    })
      .get();
}

}  // namespace

Transport::Transport(const MwContextOptions& options)
    : address_(options.address), device_(make_device(options.address)) {
  context_ = device_->createContext(options.rank, options.ranks);
  context_->setTimeout(std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(options.timeout_s)));
}

bool Transport::connect(const MwMeeting& meeting) {
  const std::size_t size = meeting.size;
  std::vector<PairAddress> mine(size), all(size * size);
  std::vector<std::int32_t> strangers;
  for (std::int32_t i = 0; i < meeting.size; ++i) {
    address_.copy(mine[i].host.data(), mine[i].host.size());
    if (i == meeting.position || context_->getPair(meeting.ranks[i])) continue;
    const std::vector<char> address = context_->createPair(meeting.ranks[i])->address().bytes();
    mine[i].size = static_cast<std::int64_t>(std::min(address.size(), sizeof mine[i].bytes));
    std::memcpy(mine[i].bytes, address.data(), mine[i].size);
    strangers.push_back(i);
  }
  const auto bytes = static_cast<std::int64_t>(size * sizeof(PairAddress));
  if (meeting.all_gather(meeting.runtime, mine.data(), bytes, all.data()) != MW_OK) {
    throw RunError("the members of a communicator did not meet");
  }
  for (const std::int32_t i : strangers) {
    const PairAddress& theirs = all[i * size + meeting.position];
    try {
      context_->getPair(meeting.ranks[i])->connect(std::vector<char>(theirs.bytes, theirs.bytes + theirs.size));
    } catch (const std::exception& error) {
      throw connection_error(meeting.ranks[i], error);
    }
  }
  return std::any_of(all.begin(), all.end(), [&](const PairAddress& other) { return other.host != all[0].host; });
}

void Transport::abort() {
  const std::lock_guard lock(mutex_);
  aborted_ = true;
  for (gloo::transport::UnboundBuffer* buffer : awaited_) {
    buffer->abortWaitRecv();
    buffer->abortWaitSend();
  }
}

Batch::Batch(Transport& transport, std::uint64_t tag) : transport_(transport), tag_(tag) {}
Batch::Batch(Batch&&) noexcept = default;

Batch::~Batch() {
  const std::lock_guard lock(transport_.mutex_);
  for (const Message& message : messages_) transport_.awaited_.erase(message.buffer.get());
}

void Batch::send(std::int32_t rank, const void* data, std::int64_t bytes) {
  post(rank, const_cast<void*>(data), bytes, true);
}

void Batch::receive(std::int32_t rank, void* data, std::int64_t bytes) { post(rank, data, bytes, false); }

void Batch::post(std::int32_t rank, void* data, std::int64_t bytes, bool outgoing) {
  if (bytes == 0) return;
  messages_.push_back({transport_.context_->createUnboundBuffer(data, bytes), rank, outgoing});
  try {
    outgoing ? messages_.back().buffer->send(rank, tag_) : messages_.back().buffer->recv(rank, tag_);
  } catch (const std::exception& error) {
    throw connection_error(rank, error);
  }
}

std::int64_t Batch::finish() {
  std::int64_t received = 0;
  for (const Message& message : messages_) {
    await(message);
    if (!message.outgoing) received += static_cast<std::int64_t>(message.buffer->size);
  }
  messages_.clear();
  return received;
}

void Batch::await(const Message& message) {
  std::unique_lock lock(transport_.mutex_);
  if (transport_.aborted_) throw Cancelled();
  transport_.awaited_.insert(message.buffer.get());
  lock.unlock();
  bool complete = false;
  try {
    complete = message.outgoing ? message.buffer->waitSend(nullptr, kNoTimeLimit)
                                : message.buffer->waitRecv(nullptr, kNoTimeLimit);
  } catch (const std::exception& error) {
    throw connection_error(message.rank, error);
  }
  lock.lock();
  transport_.awaited_.erase(message.buffer.get());
  if (!complete) throw Cancelled();
}

}  // namespace meshwright::cpu
