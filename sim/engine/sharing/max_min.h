#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "sim/engine/sharing/indexed_heap.h"

namespace meshwright::engine {

/// A flow at rate r takes r * weight of the link's capacity.
struct Share {
  std::int32_t link = 0;
  double weight = 1;
};

/// Exact max-min fair rates, kept up to date as flows come and go.
///
/// Water-filling raises all rates together. When a link is full it holds its rising flows at that level. An update
/// replays this from the lowest level up, but visits only the links on which some rate has changed.
///
/// A flow's claim on a link is its rate, or its cap if that link holds it. The link fills at the level s where the sum
/// of weight * min(claim, s) reaches its capacity. That sum is concave in s, so a changed claim bounds the new level
/// from below in constant time, and the link's flows are gone through only when the replay gets that far.
class MaxMin {
 public:
  using FlowId = std::int32_t;
  static constexpr std::int32_t kAtCap = -1;

  struct Changes {
    std::vector<FlowId> flows;        // new, or with another holder
    std::vector<std::int32_t> links;  // whose level or usage may have changed
  };

  explicit MaxMin(std::span<const double> capacities);

  /// `shares` name each link once, and must outlive the flow. `cap` is finite. Ids of removed flows are used again.
  FlowId add(std::span<const Share> shares, double cap);
  void remove(FlowId id);
  /// Brings the rates up to date. The result covers all since the call before, and lasts until the next call.
  const Changes& solve();

  /// The full link whose level is the flow's rate, or kAtCap.
  std::int32_t holder(FlowId id) const { return flows_[id].holder; }
  double level(std::int32_t link) const { return levels_[link + 1]; }
  double usage(std::int32_t link) const { return links_[link].capacity + links_[link].excess; }

 private:
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();

  struct Flow {
    double cap = 0;
    std::span<const Share> shares;
    std::int32_t holder = kAtCap;
    bool reported = false;
  };
  struct User {
    FlowId flow = 0;
    std::int32_t share = 0;
    double weight = 0;
  };
  struct Link {
    double fills_at = kUnlimited;  // as last worked out
    double excess = 0;             // of the claims, cut off there, over the capacity
    double room = 0;               // the most excess for which its place in the queue, or out of it, stays right
    double slope = 0;              // at most the weight of the claims that reach fills_at
    double capacity = 0;
    double fastest_other = 0;  // at least the rate of any flow that it does not hold
    double lowest_cap = 0;     // of the flows that it holds
    /// It holds no flow that it did not when they were last gone through, and `slope` is exactly their weight.
    bool steady = false;
    bool stale = false;
    bool reported = false;
  };
  /// What a held flow takes of another link.
  struct Spill {
    FlowId flow = 0;
    std::int32_t link = 0;
    double weight = 0;
  };
  struct Claim {
    double rate = 0;
    double weight = 0;
  };

  double rate_of(const Flow& flow) const { return std::min(flow.cap, level(flow.holder)); }
  void report_flow(FlowId id);
  void change_claim(const Share& share, double from, double to);
  void release(FlowId id, const Share& share, double rate);
  void requeue(std::int32_t link);
  void dequeue(std::int32_t link);
  void reassess(std::int32_t link);
  static bool shift_fill_level(Link& link);
  void find_fill_level(std::int32_t link);
  void fill(std::int32_t link);
  void regroup(std::int32_t link);

  std::vector<Link> links_;
  std::vector<double> levels_;              // of kAtCap, and then of each link
  std::vector<std::vector<User>> users_;    // of each link
  std::vector<std::vector<Spill>> spills_;  // of each steady link
  std::vector<Flow> flows_;
  std::vector<std::vector<std::int32_t>> places_;  // of each flow among its links' users
  std::vector<FlowId> free_;
  std::vector<Claim> claims_;
  IndexedHeap<double> queue_;  // links, by the lowest level at which they may act otherwise than before
  Changes pending_, changes_;
};

}  // namespace meshwright::engine
