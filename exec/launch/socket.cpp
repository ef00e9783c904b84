#include "exec/launch/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "model/base/error.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) throw RunError("cannot find host {}: {}", host, gai_strerror(error));
  return {found, freeaddrinfo};
}

void set_option(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.number(), level, option, &value, sizeof value);
}

Descriptor socket_for(const addrinfo& address) {
  Descriptor made(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (made) set_option(made, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
  return made;
}

bool wait_for(const Descriptor& socket, short events, Clock::duration patience) {
  pollfd entry{socket.number(), events, 0};
  return poll(&entry, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count())) > 0;
}

Endpoint endpoint_of(const sockaddr* address, socklen_t size) {
  char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "0";
  getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  constexpr std::string_view kMapped = "::ffff:";
  const std::string_view text = host;
  return {std::string(text.starts_with(kMapped) ? text.substr(kMapped.size()) : text), std::atoi(port)};
}

Endpoint end_of(const Descriptor& socket, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  get(socket.number(), reinterpret_cast<sockaddr*>(&address), &size);
  return endpoint_of(reinterpret_cast<sockaddr*>(&address), size);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0 || text.find('/') != std::string_view::npos) return std::nullopt;
  const auto port = parse_integer(text.substr(colon + 1));
  if (!port || *port < 1 || *port > UINT16_MAX) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return Endpoint{std::string(host), static_cast<int>(*port)};
}

std::string name_of(const Endpoint& endpoint) {
  const bool brackets = endpoint.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", brackets ? "[" + endpoint.host + "]" : endpoint.host, endpoint.port);
}

Descriptor listen_on(const Endpoint& endpoint) {
  int error = 0;
  for (const std::string& host :
       endpoint.host.empty() ? std::vector<std::string>{"::", "0.0.0.0"} : std::vector{endpoint.host}) {
    const Addresses address = resolve(host, endpoint.port);
    Descriptor made = socket_for(*address);
    set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->ai_family == AF_INET6) set_option(made, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(made.number(), address->ai_addr, address->ai_addrlen) == 0 && listen(made.number(), SOMAXCONN) == 0) {
      return made;
    }
    error = errno;
  }
  throw RunError("cannot listen on {}: {}", name_of(endpoint), std::strerror(error));
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

Descriptor connect_to(const Endpoint& endpoint, Clock::duration patience) {
  const Addresses addresses = resolve(endpoint.host, endpoint.port);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor made = socket_for(*address);
    error = connect(made.number(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      socklen_t size = sizeof error;
      error = ETIMEDOUT;
      if (wait_for(made, POLLOUT, patience)) getsockopt(made.number(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    // Where nobody listens yet, the kernel may pick that very port for this end, and connect the socket to itself.
    if (error == 0 && name_of(own_end(made)) == name_of(far_end(made))) error = ECONNREFUSED;
    if (error == 0) return made;
  }
  throw RunError("{}: {}", name_of(endpoint), std::strerror(error));
}

bool wait_readable(const Descriptor& socket, Clock::duration patience) { return wait_for(socket, POLLIN, patience); }

Endpoint own_end(const Descriptor& socket) { return end_of(socket, getsockname); }
Endpoint far_end(const Descriptor& socket) { return end_of(socket, getpeername); }

std::vector<std::string> interface_addresses() {
  std::vector<std::string> found;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) == 0) {
    for (const ifaddrs* entry = all; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
      const int family = entry->ifa_addr->sa_family;
      if (family != AF_INET && family != AF_INET6) continue;
      const std::size_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      std::string host = endpoint_of(entry->ifa_addr, size).host;
      if (!host.starts_with("fe80:")) found.push_back(std::move(host));
    }
    freeifaddrs(all);
  }
  if (found.empty()) found.emplace_back("127.0.0.1");
  return found;
}

bool is_numeric_address(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 || inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

bool is_loopback(const std::string& host) { return host.starts_with("127.") || host == "::1" || host == "localhost"; }

std::string host_name() {
  char name[256] = "";
  gethostname(name, sizeof name - 1);
  return name;
}

void allow_descriptors(int count) {
  rlimit limit{};
  constexpr rlim_t kForOtherUses = 1024;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= count + kForOtherUses) return;
  limit.rlim_cur = std::min(limit.rlim_max, count + kForOtherUses);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace meshwright
