#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace meshwright {

using Clock = std::chrono::steady_clock;

inline Clock::duration duration_of(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}
inline std::int64_t nanoseconds_of(Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

struct Endpoint {
  std::string host;
  int port = 0;
};

/// "host:port" or "[::1]:port".
std::optional<Endpoint> parse_endpoint(std::string_view text);
std::string name_of(const Endpoint& endpoint);

/// No socket made here blocks. An empty host means every interface, and port 0 any port. Throws RunError.
Descriptor listen_on(const Endpoint& endpoint);
/// Empty if nobody is waiting.
Descriptor accept_from(const Descriptor& listener);
/// One attempt. Throws RunError with the cause.
Descriptor connect_to(const Endpoint& endpoint, Clock::duration patience);
bool wait_readable(const Descriptor& socket, Clock::duration patience);

/// These give numeric hosts.
Endpoint own_end(const Descriptor& socket);
Endpoint far_end(const Descriptor& socket);
/// Of the interfaces that are up, loopback only if there is no other.
std::vector<std::string> interface_addresses();

bool is_numeric_address(const std::string& host);
bool is_loopback(const std::string& host);
std::string host_name();
/// Makes room for this many more descriptors, as far as the hard limit allows.
void allow_descriptors(int count);

}  // namespace meshwright
