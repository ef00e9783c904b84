#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/engine/indexed_heap.h"

namespace meshwright::engine {

/// A flow at rate r takes r * weight of the link's capacity.
struct Share {
  std::int32_t link = 0;
  double weight = 1;
};

/// Exact max-min fair rates, kept up to date as flows come and go.
///
/// Water-filling raises all rates together and freezes a link's flows when it is full. An update replays that in the
/// same order, but visits only the links on which some rate has changed; every other flow keeps its rate.
class MaxMin {
 public:
  using FlowId = std::int32_t;
  static constexpr std::int32_t kAtCap = -1;

  explicit MaxMin(std::span<const double> capacities);

  /// `shares` name each link once, and must outlive the flow. `cap` is finite. Ids of removed flows are used again.
  FlowId add(std::span<const Share> shares, double cap);
  void remove(FlowId id);
  /// Brings the rates up to date, and returns the flows that are new or whose rates may have changed.
  const std::vector<FlowId>& solve();

  double rate(FlowId id) const { return limits_[id].rate; }
  /// The full link that holds the flow back, or kAtCap.
  std::int32_t bottleneck(FlowId id) const { return limits_[id].bottleneck; }
  bool idle(std::int32_t link) const { return links_[link].users.empty(); }

 private:
  struct Limit {
    double rate = 0;
    double cap = 0;
    std::int32_t bottleneck = kAtCap;
    bool reported = false;
  };
  struct Flow {
    std::span<const Share> shares;
    std::vector<std::int32_t> places;  // among the users of each link
  };
  struct User {
    FlowId flow = 0;
    std::int32_t share = 0;
    double weight = 0;
  };
  struct Link {
    double capacity = 0;
    double level = 0;       // the rate of the flows that it holds back
    double next_level = 0;  // the rate at which it fills, as far as is known
    bool stale = false;
    std::vector<User> users;
  };
  struct Claim {
    double rate = 0;
    double weight = 0;
  };

  void mark_stale(std::int32_t link);
  void report(FlowId id);
  void set_limit(FlowId id, double rate, std::int32_t bottleneck, std::int32_t because_of);
  void reassess(std::int32_t link);
  void release(std::int32_t link);
  void fill(std::int32_t link);

  std::vector<Link> links_;
  std::vector<Flow> flows_;
  std::vector<Limit> limits_;
  std::vector<FlowId> free_, added_, changed_;
  std::vector<std::int32_t> stale_;
  std::vector<Claim> claims_;
  IndexedHeap<double> queue_;  // links, by the level at which something happens to them
};

}  // namespace meshwright::engine
