#pragma once

#include <nccl.h>
#include <unistd.h>

#include <atomic>
#include <utility>
#include <vector>

#include "tests/exec/stand_in/library/rules.h"

/// The TCP connections between a communicator's members. They use loopback, or the interface in NCCL_SOCKET_IFNAME.
namespace stand_in {

struct PeerLost : meshwright::RunError {
  using RunError::RunError;
};

/// Non-blocking.
class Socket {
 public:
  explicit Socket(int number = -1) : number_(number) {}
  Socket(Socket&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Socket& operator=(Socket other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Socket() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }
  /// Moves as many bytes as can go now, and returns their number.
  std::size_t move_some(bool writes, char* data, std::size_t bytes) const;

 private:
  int number_;
};

/// One connection for each direction, by peer.
struct Links {
  std::vector<Socket> out, in;
};

/// The process that makes an id must be one of those that use it.
ncclUniqueId make_id();
/// Blocks until all members have come, or `aborted` is set.
Links connect_members(const ncclUniqueId& id, int rank, int size, int gpu, const std::atomic<bool>& aborted);

}  // namespace stand_in
