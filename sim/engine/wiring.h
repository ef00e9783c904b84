#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sim/engine/outline.h"
#include "sim/network/fabric.h"

namespace meshwright::engine {

using ChannelId = std::int32_t;

/// Who talks to whom, over which links. A channel is a communicator's collectives, the sends from one of its members
/// to another, or a rank's traffic with its host. Whatever meets on a channel does so in host order.
struct Wiring {
  /// The demand of one message on one channel.
  struct Path {
    ChannelId channel = 0;
    MessageId message = 0;
    std::int64_t first_load = 0, end_load = 0;
    double latency_s = 0, floor_s = 0, fair_bytes = 0;
    std::string_view algorithm;
  };

  ChannelId channels = 0;
  std::int32_t communicators = 0;
  std::vector<std::int32_t> communicator_of_channel;  // kNone for a host's
  std::vector<std::int64_t> first_port;               // of each rank, and one more
  std::vector<ChannelId> channel_of_port;
  std::vector<Path> paths;          // by channel, then message
  std::vector<Demand::Load> loads;  // their links index `links`
  std::vector<LinkId> links;        // the fabric's links that are in use

  std::span<const ChannelId> channels_of(Rank rank) const {
    return {channel_of_port.data() + first_port[rank], channel_of_port.data() + first_port[rank + 1]};
  }
  std::span<const Demand::Load> loads_of(const Path& path) const {
    return {loads.data() + path.first_load, loads.data() + path.end_load};
  }
};

Wiring wire_plan(const Plan& plan, const Outlines& outlines, const Fabric& fabric, CancelToken cancel);

}  // namespace meshwright::engine
