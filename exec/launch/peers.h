#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "exec/launch/rank_line.h"
#include "exec/launch/switchboard.h"
#include "model/mesh/region.h"

namespace meshwright {

/// A rank's line to the hub, and through it to the other ranks. Every wait throws Cancelled once the run has ended.
class Peers final : public RankLine {
 public:
  Peers(Rank rank, Descriptor socket, Clock::duration silence_limit);

  Rank rank() const override { return rank_; }
  std::vector<Value> all_gather(const std::vector<Rank>& ranks, Value mine) override;
  void progress() override;
  void check() const override;
  void set_doing(std::string doing) override;

  /// Neither is meant for bulk data. Sending does not wait, and values from one rank arrive in order.
  void send_to(Rank peer, Value data);
  Value receive_from(Rank peer);

  /// Nothing once the hub has no more.
  std::optional<Value> next_order();
  void send(RankMessage::Kind kind, Value body);
  /// Tells the hub, and waits for it to end the run. Returns the cause as the hub sees it, if it could be heard.
  std::string report_failure(const std::string& cause, bool bad_input);
  /// A launcher kills all ranks when one fails, so a rank waits for rank 0 to have stored and printed the cause.
  void linger();
  /// The run failed or was interrupted so long ago that a rank's thread which has not noticed must be stuck.
  bool is_overdue() const;

 private:
  Value heartbeat();
  void note_end(const RankMessage& message);
  void set_deadline();
  RankMessage next_message();
  /// Sets letters aside.
  RankMessage next_from_hub();
  void keep_letter(const RankMessage& letter);

  const Rank rank_;
  const Clock::duration silence_limit_;
  std::atomic<std::int64_t> progress_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> lost_ = false;
  std::map<Rank, std::deque<Value>> letters_;
  bool ended_well_ = false;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::mutex mutex_;
  std::string doing_ = "starting";
  std::string cause_;
  Switchboard switchboard_;  // last, since its thread uses the rest
};

}  // namespace meshwright
