#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "exec/launch/message.h"
#include "exec/launch/socket.h"

namespace meshwright {

/// Counts the time for which nothing happened. A span in which this process did not run itself (Ctrl-Z, a sleeping
/// laptop) counts for little, so that it is not held against a peer.
class QuietTime {
 public:
  void reset() { *this = {}; }
  /// Call it at least twice a second.
  Clock::duration tick();

 private:
  Clock::time_point last_ = Clock::now();
  Clock::duration total_{};
};

/// A thread that carries messages over numbered links. Sending never blocks. Heartbeats flow both ways whatever the
/// owner is busy with, and a link that closes or falls silent yields one kLost message.
class Switchboard {
 public:
  struct Delivery {
    int link = 0;
    RankMessage message;
    Clock::time_point arrived;
  };

  /// Both run on the switchboard's thread, and may not call it.
  struct Hooks {
    std::function<Value()> heartbeat;
    std::function<void(const RankMessage&)> on_arrival;
  };

  explicit Switchboard(Clock::duration silence_limit, Hooks hooks = {});
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard();

  void add(int link, Descriptor socket);
  /// A message to a lost link is dropped.
  void send(int link, const RankMessage& message);
  void send(int link, std::shared_ptr<const std::string> frame);
  std::optional<Delivery> receive(Clock::duration patience);

  Value last_heartbeat(int link) const;
  Clock::duration beat() const { return beat_; }

 private:
  struct Link {
    Descriptor socket;
    std::string incoming;
    std::deque<std::shared_ptr<const std::string>> outgoing;
    std::size_t sent = 0;  // of the first outgoing frame
    QuietTime silence;
    Value heartbeat;
  };

  void serve();
  void keep_in_touch();
  void read(int number, Link& link);
  static void write(Link& link);
  void deliver(int number, RankMessage message);
  void lose(int number, Link& link, bool silent);
  void wake() const;

  const Clock::duration silence_limit_;
  const Clock::duration beat_;
  const Hooks hooks_;
  Descriptor wakeups_;
  mutable std::mutex mutex_;
  std::condition_variable delivered_;
  std::map<int, Link> links_;
  std::deque<Delivery> inbox_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace meshwright
