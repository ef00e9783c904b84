#include "tests/exec/stand_in/library/links.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>
#include <map>
#include <mutex>
#include <random>

namespace stand_in {
namespace {

/// What an id holds.
struct Venue {
  std::uint64_t key;
  sockaddr_in address;
};

/// What a member says first on each of its connections.
struct Member {
  std::uint64_t key;
  int rank, size, gpu;
  std::size_t host;
  sockaddr_in address;
};

std::mutex mutex;
std::map<std::uint64_t, Socket> venues;  // of the ids that this process made, until a member of it takes them over

std::string variable(const char* name) { return std::getenv(name) != nullptr ? std::getenv(name) : ""; }

sockaddr_in own_address() {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return address;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET &&
        variable("NCCL_SOCKET_IFNAME") == std::string("=") + entry->ifa_name) {
      std::memcpy(&address, entry->ifa_addr, sizeof address);
    }
  }
  freeifaddrs(first);
  return address;
}

Socket prompt(int number) {
  const int yes = 1;
  setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return Socket(number);
}

Socket new_socket() { return prompt(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

Socket listen_at(sockaddr_in& address) {
  Socket listener = new_socket();
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const bool listens = bind(listener.number(), name, size) == 0 && listen(listener.number(), SOMAXCONN) == 0 &&
                       getsockname(listener.number(), name, &size) == 0;
  require(listens, "it cannot listen: {}", std::strerror(errno));
  return listener;
}

class Meeting {
 public:
  Meeting(const Member& me, const std::atomic<bool>& aborted)
      : me_(me), aborted_(aborted), door_(listen_at(me_.address)) {}

  Links run(const Venue& venue) {
    const Socket to_venue = call(venue.address);
    std::unique_lock lock(mutex);
    const auto own_venue = venues.extract(venue.key);
    lock.unlock();
    if (own_venue) introduce_all(own_venue.mapped());
    std::vector<Member> members(me_.size);
    move_all(to_venue, false, members.data(), members.size() * sizeof(Member));
    require_distinct(members);

    Links links{std::vector<Socket>(me_.size), std::vector<Socket>(me_.size)};
    for (const Member& member : members) {
      if (member.rank != me_.rank) links.out[member.rank] = call(member.address);
    }
    for (int count = 1; count < me_.size; ++count) {
      auto [member, socket] = answer(door_);
      links.in[member.rank] = std::move(socket);
    }
    return links;
  }

 private:
  void await(const Socket& socket, bool writes) const {
    pollfd wanted{socket.number(), static_cast<short>(writes ? POLLOUT : POLLIN), 0};
    while (poll(&wanted, 1, 10) <= 0) {
      if (aborted_) throw PeerLost("aborted");
    }
  }

  void move_all(const Socket& socket, bool writes, void* data, std::size_t bytes) const {
    for (std::size_t done = 0; done < bytes;) {
      await(socket, writes);
      done += socket.move_some(writes, static_cast<char*>(data) + done, bytes - done);
    }
  }

  // A connection that fails shows at the first write.
  Socket call(const sockaddr_in& address) {
    Socket socket = new_socket();
    std::ignore = connect(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
    move_all(socket, true, &me_, sizeof me_);
    return socket;
  }

  std::pair<Member, Socket> answer(const Socket& listener) const {
    await(listener, false);
    Socket socket = prompt(accept4(listener.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    Member member{};
    move_all(socket, false, &member, sizeof member);
    require(member.key == me_.key && member.size == me_.size, "members disagree on the size of their communicator");
    return {member, std::move(socket)};
  }

  void introduce_all(const Socket& venue) const {
    std::vector<Member> members(me_.size);
    std::vector<Socket> sockets(me_.size);
    for (int count = 0; count < me_.size; ++count) {
      auto [member, socket] = answer(venue);
      require(sockets[member.rank].number() < 0, "two members have rank {}", member.rank);
      members[member.rank] = member;
      sockets[member.rank] = std::move(socket);
    }
    for (const Socket& socket : sockets) move_all(socket, true, members.data(), members.size() * sizeof(Member));
  }

  static void require_distinct(const std::vector<Member>& members) {
    std::map<std::pair<std::size_t, int>, int> users;
    for (const Member& member : members) {
      const auto [first, fresh] = users.try_emplace({member.host, member.gpu}, member.rank);
      require(fresh, "Duplicate GPU detected: ranks {} and {}", first->second, member.rank);
    }
  }

  Member me_;
  const std::atomic<bool>& aborted_;
  Socket door_;
};

}  // namespace

std::size_t Socket::move_some(bool writes, char* data, std::size_t bytes) const {
  const ssize_t moved = writes ? send(number_, data, bytes, MSG_NOSIGNAL) : recv(number_, data, bytes, 0);
  if (moved > 0) return moved;
  if (moved < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  throw PeerLost("the connection to a peer was lost");
}

ncclUniqueId make_id() {
  std::random_device random;
  Venue venue{std::uint64_t{random()} << 32 | random(), own_address()};
  const std::lock_guard lock(mutex);
  venues[venue.key] = listen_at(venue.address);
  ncclUniqueId id{};
  std::memcpy(id.internal, &venue, sizeof venue);
  return id;
}

Links connect_members(const ncclUniqueId& id, int rank, int size, int gpu, const std::atomic<bool>& aborted) {
  Venue venue{};
  std::memcpy(&venue, id.internal, sizeof venue);
  require(venue.address.sin_family == AF_INET, "the id does not come from ncclGetUniqueId");
  const sockaddr_in address = own_address();
  const std::size_t host = std::hash<std::string>()(variable("NCCL_HOSTID")) ^ address.sin_addr.s_addr;
  return Meeting({venue.key, rank, size, gpu, host, address}, aborted).run(venue);
}

}  // namespace stand_in
