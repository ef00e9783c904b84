#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "exec/backend.h"

namespace gloo::transport {
class Context;
class Device;
class UnboundBuffer;
}  // namespace gloo::transport

namespace meshwright::cpu {

/// Gloo's TCP transport, with one connection to each rank that this one shares a communicator with.
class Transport {
 public:
  explicit Transport(const MwContextOptions& options);

  /// Whether the members listen on more than one address, and so are on several hosts. All get the same answer.
  bool connect(const MwMeeting& meeting);
  /// Ends every wait, present and future, with an error.
  void abort();

 private:
  friend class Batch;

  std::string address_;
  std::shared_ptr<gloo::transport::Device> device_;
  std::shared_ptr<gloo::transport::Context> context_;
  std::mutex mutex_;
  std::set<gloo::transport::UnboundBuffer*> awaited_;
  bool aborted_ = false;
};

/// Messages in flight together. Between two ranks, those with one tag match in the order of posting.
class Batch {
 public:
  Batch(Transport& transport, std::uint64_t tag);
  Batch(Batch&&) noexcept;
  ~Batch();

  /// Both drop an empty message.
  void send(std::int32_t rank, const void* data, std::int64_t bytes);
  void receive(std::int32_t rank, void* data, std::int64_t bytes);
  /// Leaves the batch empty, and returns the bytes received. Throws RunError with the peer.
  std::int64_t finish();

 private:
  struct Message {
    std::unique_ptr<gloo::transport::UnboundBuffer> buffer;
    std::int32_t rank = 0;
    bool outgoing = false;
  };

  void post(std::int32_t rank, void* data, std::int64_t bytes, bool outgoing);
  void await(const Message& message);

  Transport& transport_;
  std::uint64_t tag_;
  std::vector<Message> messages_;
};

}  // namespace meshwright::cpu
