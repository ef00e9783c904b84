#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "sim/engine/sharing/min_tree.h"

namespace meshwright::engine {

/// A flow at rate r takes r * weight of the link's capacity.
struct Share {
  std::int32_t link = 0;
  double weight = 1;
};

/// Exact max-min fair rates, kept up to date as flows come and go.
///
/// A full link holds some of its flows, which share what the others leave at one rate, its level. The rates are fair
/// when no flow on a link is faster than its level. A change of rate only adds to the loads of the flow's other links
/// and queues them. They then settle from the lowest level up, each in constant time unless it has flows to take over
/// or let go. Any order would end at the same rates; this one seldom visits a link twice.
class MaxMin {
 public:
  using FlowId = std::int32_t;
  static constexpr std::int32_t kAtCap = -1;

  struct Changes {
    std::vector<FlowId> flows;        // new, or with another holder
    std::vector<std::int32_t> links;  // whose level or usage may have changed
  };

  explicit MaxMin(std::span<const double> capacities);

  /// `shares` name each link once. `cap` is finite. Ids of removed flows are used again.
  FlowId add(std::span<const Share> shares, double cap);
  void remove(FlowId id);
  /// Brings the rates up to date. The result covers all since the call before, and lasts until the next call.
  const Changes& solve();

  /// The full link whose level is the flow's rate, or kAtCap.
  std::int32_t holder(FlowId id) const { return flows_[id].holder; }
  double level(std::int32_t link) const { return levels_[link + 1]; }
  double usage(std::int32_t link) const { return links_[link].held > 0 ? links_[link].capacity : loads_[link].others; }

 private:
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();

  /// A flow's share of a link, and its place among the link's users.
  struct Hop {
    double weight = 0;
    std::int32_t link = 0;
    std::int32_t place = 0;
  };
  struct Flow {
    double cap = 0;
    std::vector<Hop> hops;
    std::int32_t holder = kAtCap;
    bool reported = false;
  };
  /// A flow on a link, with all that its rate follows from.
  struct User {
    double weight = 0;
    double cap = 0;
    std::int32_t holder = kAtCap;
    FlowId flow = 0;
    std::int32_t hop = 0;
  };
  /// What a held flow takes of another link.
  struct Spill {
    FlowId flow = 0;
    std::int32_t link = 0;
    double weight = 0;
  };
  /// Of the flows that a link does not hold. Apart from Link, since most of the time goes into updating these.
  struct Load {
    double others = 0;           // the capacity that they take
    double fastest = 0;          // at least the rate of any
    double alarm = -kUnlimited;  // when `others` passes this, the link must be looked at
  };
  struct Link {
    double capacity = 0;
    /// Of the flows that it holds: their weight, at most their lowest cap, and their number.
    double weight = 0;
    double lowest_cap = kUnlimited;
    std::int32_t held = 0;
    bool reported = false;
    bool spills_lost = false;  // they are to be listed anew
    std::vector<Spill> spills;
    std::vector<User> users;
  };
  /// A flow that a link may have to hold, at the rate that it would have otherwise.
  struct Claim {
    double rate = 0;
    double weight = 0;
    FlowId flow = 0;
  };

  double rate_of(const Flow& flow) const { return std::min(flow.cap, level(flow.holder)); }
  void report_flow(FlowId id);
  void add_load(std::int32_t link, double more, double rate);
  void notice(std::int32_t link);
  void settle(std::int32_t link);
  double level_with_claims(std::int32_t link, bool held_too);
  void regroup(std::int32_t link, double new_level);
  void move(FlowId id, std::int32_t holder, double rate);
  void release(FlowId id, const Hop& hop);
  void list_spills(std::int32_t link, FlowId id);
  void shift(std::int32_t link, double new_level);

  std::vector<Link> links_;
  std::vector<Load> loads_;
  std::vector<double> levels_;  // of kAtCap, and then of each link
  std::vector<Flow> flows_;
  std::vector<FlowId> free_;
  std::vector<Claim> claims_;
  MinTree queue_;  // of links, by their turns
  Changes pending_, changes_;
};

}  // namespace meshwright::engine
