#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "exec/launch/process.h"
#include "exec/launch/switchboard.h"
#include "model/base/error.h"
#include "model/mesh/region.h"

namespace meshwright {

/// The planning process's end of the lines to all ranks. It hands out orders, relays the ranks' gathers, and ends
/// them all when one fails, falls silent, or none gets on for the time limit.
class Hub {
 public:
  using Listener = std::function<void(Rank, const Value&)>;

  struct Reply {
    Value value;
    Clock::time_point arrived;
  };

  Hub(Clock::duration time_limit, CancelToken cancel);
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  /// Ends the ranks: as failed if an exception is under way.
  ~Hub();

  /// Starts a rank as a child of this process.
  void start(Rank rank);
  void admit(Rank rank, Descriptor socket);
  void set_host(Rank rank, std::string host) { members_.at(rank).host = std::move(host); }
  Rank size() const { return static_cast<Rank>(members_.size()); }
  bool has_failed() const { return !failure_.empty(); }

  /// Gives ranks 0 to count - 1 an order, and returns their replies. `listener` hears their news meanwhile. Any
  /// exception, the listener's too, means that all ranks have been ended.
  /// They may go `patience` time limits without getting further.
  std::vector<Reply> ask(Rank count, const std::string& order, Value request = {}, const Listener& listener = {},
                         int patience = 1);
  /// Throws as `ask` does if anything has gone wrong since.
  void check();
  /// Ends all ranks, and throws with the cause and where each rank was.
  [[noreturn]] void fail(const std::string& cause);

 private:
  struct Member {
    std::unique_ptr<Child> child;
    std::string host;
    std::string fate;  // how it was lost
    Value report;      // of its failure
  };

  std::optional<Switchboard::Delivery> receive(Clock::duration patience);
  void relay(Rank rank, const Value& gather);
  std::int64_t total_progress() const;
  /// True if the message tells of a rank's end.
  bool note_trouble(const Switchboard::Delivery& delivery);
  void end_ranks(const std::string& cause);
  std::string name(Rank rank) const;
  std::string whereabouts() const;

  const Clock::duration time_limit_;
  const CancelToken cancel_;
  const int exceptions_at_start_ = std::uncaught_exceptions();
  std::map<Rank, Member> members_;
  std::map<std::string, std::map<Rank, Value>> gathers_;  // by the packed list of their ranks
  std::string failure_;
  std::string first_loss_;
  Switchboard switchboard_;
};

}  // namespace meshwright
