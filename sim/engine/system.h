#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sim/engine/folding.h"
#include "sim/engine/sharing/max_min.h"

namespace meshwright::engine {

using RouteId = std::int32_t;

/// One message on one class of channels: a latency, and then a flow over classes of links.
struct Route {
  MessageId message = 0;
  bool delayed = false;  // the sender does not wait for it
  Ticks latency = 0;
  Ticks alone = 0;  // how long the flow takes with the links to itself
  double bytes = 0;
  double cap = 0;                      // its rate then
  std::int32_t tightest_link = kNone;  // the link that sets that rate, if one does
  std::span<const Share> shares;
  std::string_view algorithm;
};

/// A class of ranks.
struct RankClass {
  /// A place at a class of channels. Ports that lead to one channel share a seat.
  struct Use {
    std::int32_t seat = 0;
    RouteId route = kNone;  // kNone for a receive
  };

  struct Batch {
    Ticks duration = 0;  // with the host far enough ahead
    Ticks issuing = 0;   // the host's time for all of it
    Ticks paced = 0;     // from the issue of its first op until it could end at the soonest
  };

  Rank rank = 0;  // its first
  const Outline* outline = nullptr;
  double slowdown = 1;
  std::vector<Use> uses;  // these two as in the outline
  std::vector<Batch> batches;
  std::vector<std::int32_t> communicator_of_port;

  /// Of a step that goes through NCCL.
  std::int32_t communicator_of(const Step& step) const {
    return communicator_of_port[outline->uses[step.first_use].port];
  }
  std::span<const Use> uses_of(const Step& step) const {
    return {uses.data() + step.first_use, uses.data() + step.end_use};
  }
};

/// The folded plan and cluster: all that the event loop sees.
struct System {
  std::vector<RankClass> rank_classes;
  std::vector<ChannelId> channel_of_seat;
  std::vector<std::int32_t> seats_at_channel;
  std::vector<Route> routes;
  std::vector<Share> shares;  // routes point into it
  std::vector<double> capacities;
  std::vector<double> bursts;  // of each link; empty if none is shaped
  std::int32_t communicators = 0;
  Ticks launch = 0;
  bool launch_order = true;  // as in RuntimeProfile
};

System fold_system(const Plan& plan, const Outlines& outlines, const Wiring& wiring, const Folding& folding,
                   const Fabric& fabric, Ticks launch);

}  // namespace meshwright::engine
