#include "exec/launch/switchboard.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "model/base/error.h"

namespace meshwright {

using namespace std::chrono_literals;

Clock::duration QuietTime::tick() {
  const Clock::time_point now = Clock::now();
  total_ += std::min<Clock::duration>(now - std::exchange(last_, now), 1s);
  return total_;
}

Switchboard::Switchboard(Clock::duration silence_limit, Hooks hooks)
    : silence_limit_(silence_limit),
      beat_(std::clamp<Clock::duration>(silence_limit / 16, 5ms, 250ms)),
      hooks_(std::move(hooks)),
      wakeups_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this] { serve(); }) {}

Switchboard::~Switchboard() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake();
  thread_.join();
}

void Switchboard::wake() const { eventfd_write(wakeups_.number(), 1); }

void Switchboard::add(int link, Descriptor socket) {
  const std::lock_guard lock(mutex_);
  links_[link].socket = std::move(socket);
  wake();
}

void Switchboard::send(int link, const RankMessage& message) {
  send(link, std::make_shared<const std::string>(encode(message)));
}

void Switchboard::send(int link, std::shared_ptr<const std::string> frame) {
  const std::lock_guard lock(mutex_);
  const auto found = links_.find(link);
  if (found == links_.end() || !found->second.socket) return;
  found->second.outgoing.push_back(std::move(frame));
  write(found->second);
  if (!found->second.outgoing.empty()) wake();
}

std::optional<Switchboard::Delivery> Switchboard::receive(Clock::duration patience) {
  std::unique_lock lock(mutex_);
  if (!delivered_.wait_for(lock, patience, [&] { return !inbox_.empty(); })) return std::nullopt;
  Delivery first = std::move(inbox_.front());
  inbox_.pop_front();
  return first;
}

Value Switchboard::last_heartbeat(int link) const {
  const std::lock_guard lock(mutex_);
  const auto found = links_.find(link);
  return found == links_.end() ? Value() : found->second.heartbeat;
}

void Switchboard::serve() {
  Clock::time_point next_beat = Clock::now();
  std::unique_lock lock(mutex_);
  while (!closing_) {
    std::vector<pollfd> watched;
    std::vector<int> numbers;
    for (const auto& [number, link] : links_) {
      watched.push_back({link.socket.number(), static_cast<short>(POLLIN | (link.outgoing.empty() ? 0 : POLLOUT)), 0});
      numbers.push_back(number);
    }
    watched.push_back({wakeups_.number(), POLLIN, 0});
    lock.unlock();
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(next_beat - Clock::now());
    poll(watched.data(), watched.size(), std::max(0, static_cast<int>(wait.count())));
    eventfd_t ignored = 0;
    if (watched.back().revents != 0) eventfd_read(wakeups_.number(), &ignored);
    lock.lock();
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      Link& link = links_[numbers[i]];
      if ((watched[i].revents & POLLOUT) != 0) write(link);
      if ((watched[i].revents & ~POLLOUT) != 0) read(numbers[i], link);
    }
    if (Clock::now() >= next_beat) {
      keep_in_touch();
      next_beat = Clock::now() + beat_;
    }
  }
}

void Switchboard::keep_in_touch() {
  const auto frame =
      std::make_shared<const std::string>(encode({.body = hooks_.heartbeat ? hooks_.heartbeat() : Value()}));
  for (auto& [number, link] : links_) {
    if (!link.socket) continue;
    if (link.silence.tick() > silence_limit_) {
      lose(number, link, true);
    } else if (link.outgoing.empty()) {
      link.outgoing.push_back(frame);
      write(link);
    }
  }
}

void Switchboard::read(int number, Link& link) {
  char block[1 << 16];
  const ssize_t count = recv(link.socket.number(), block, sizeof block, MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) return lose(number, link, false);
  link.silence.reset();
  try {
    link.incoming.append(block, count);
    std::string_view rest = link.incoming;
    while (auto message = take_message(rest)) {
      if (message->kind == RankMessage::Kind::kHeartbeat) {
        link.heartbeat = std::move(message->body);
      } else {
        deliver(number, std::move(*message));
      }
    }
    if (rest.size() < link.incoming.size()) std::string(rest).swap(link.incoming);
  } catch (const std::exception&) {
    lose(number, link, false);
  }
}

// A link that has broken shows when it is next read.
void Switchboard::write(Link& link) {
  while (!link.outgoing.empty()) {
    const std::string_view rest = std::string_view(*link.outgoing.front()).substr(link.sent);
    const ssize_t count = ::send(link.socket.number(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count <= 0) return;
    link.sent += count;
    if (count < std::ssize(rest)) return;
    link.outgoing.pop_front();
    link.sent = 0;
  }
}

void Switchboard::deliver(int number, RankMessage message) {
  if (hooks_.on_arrival) hooks_.on_arrival(message);
  inbox_.push_back({number, std::move(message), Clock::now()});
  delivered_.notify_one();
}

void Switchboard::lose(int number, Link& link, bool silent) {
  link.socket = Descriptor();
  link.outgoing.clear();
  deliver(number, {RankMessage::Kind::kLost, silent});
}

}  // namespace meshwright
