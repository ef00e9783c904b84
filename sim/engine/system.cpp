#include "sim/engine/system.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace meshwright::engine {
namespace {

class SystemBuilder {
 public:
  SystemBuilder(const Outlines& outlines, const Wiring& wiring, const Folding& folding, const Fabric& fabric)
      : outlines_(outlines), wiring_(wiring), folding_(folding), fabric_(fabric) {}

  System run(const Plan& plan, Ticks launch) {
    system_.launch = launch;
    system_.launch_order = plan.runtime.launch_order;
    for (const std::int32_t link : folding_.links.first) {
      system_.capacities.push_back(fabric_.capacity(wiring_.links[link]));
      system_.bursts.push_back(fabric_.burst(wiring_.links[link]));
    }
    if (std::all_of(system_.bursts.begin(), system_.bursts.end(), std::logical_not())) system_.bursts.clear();
    add_routes();
    system_.communicators = wiring_.communicators;
    system_.seats_at_channel.resize(folding_.channels.classes());
    seat_at_.resize(2 * static_cast<std::size_t>(wiring_.channels), kNone);
    system_.rank_classes.reserve(folding_.ranks.first.size());
    for (const Rank rank : folding_.ranks.first) add_rank_class(rank, outlines_.programs[plan.program_of_rank[rank]]);
    return std::move(system_);
  }

 private:
  bool stands_for_class(const Wiring::Path& path) const {
    return folding_.channels.first[folding_.channels.class_of[path.channel]] == path.channel;
  }

  void add_routes() {
    std::size_t most_shares = 0;
    for (const Wiring::Path& path : wiring_.paths) {
      if (stands_for_class(path)) most_shares += wiring_.loads_of(path).size();
    }
    system_.shares.reserve(most_shares);
    bytes_on_class_.resize(system_.capacities.size());
    first_route_.resize(folding_.channels.classes() + 1);
    for (const Wiring::Path& path : wiring_.paths) {
      if (!stands_for_class(path)) continue;
      system_.routes.push_back(route_of(path));
      first_route_[folding_.channels.class_of[path.channel] + 1] = static_cast<RouteId>(system_.routes.size());
    }
  }

  // What a class of channels puts on a class of links falls evenly on those links.
  Route route_of(const Wiring::Path& path) {
    const std::size_t first = system_.shares.size();
    for (const Demand::Load& load : wiring_.loads_of(path)) {
      const std::int32_t link = folding_.links.class_of[load.link];
      if (bytes_on_class_[link] == 0) system_.shares.push_back({link});
      bytes_on_class_[link] += load.bytes;
    }
    const std::span<Share> shares = std::span(system_.shares).subspan(first);
    Route route{.message = path.message,
                .delayed = outlines_.messages[path.message].kind == Message::Kind::kDelayedSend,
                .latency = to_ticks(path.latency_s),
                .bytes = path.fair_bytes > 0 ? path.fair_bytes : 1,
                .shares = shares,
                .algorithm = path.algorithm};
    const double channels = folding_.channels.size[folding_.channels.class_of[path.channel]];
    double longest_s = 0;
    for (Share& share : shares) {
      const double bytes = std::exchange(bytes_on_class_[share.link], 0) * channels / folding_.links.size[share.link];
      share.weight = bytes / route.bytes;
      if (bytes / system_.capacities[share.link] <= longest_s) continue;
      longest_s = bytes / system_.capacities[share.link];
      route.tightest_link = share.link;
    }
    // A link that is free for half of the time is not what holds the flow back.
    if (2 * longest_s < path.floor_s) route.tightest_link = kNone;
    route.alone = to_ticks(std::max(longest_s, path.floor_s));
    if (!shares.empty()) route.cap = route.bytes / std::max(longest_s, path.floor_s);
    return route;
  }

  RouteId route_at(ChannelId channel, MessageId message, Rank rank) const {
    const auto last = system_.routes.begin() + first_route_[channel + 1];
    const auto found = std::partition_point(system_.routes.begin() + first_route_[channel], last,
                                            [&](const Route& route) { return route.message < message; });
    if (found == last || found->message != message) {
      throw InputError("rank {} disagrees with the other members of a group about a collective", rank);
    }
    return static_cast<RouteId>(found - system_.routes.begin());
  }

  RankClass::Batch time_batch(const Step* first, double slowdown) const {
    RankClass::Batch batch;
    for (const Step& step : std::span(first, first->span)) {
      if (step.kind == Step::Kind::kMark) continue;
      const Ticks duration = to_ticks(step.seconds * slowdown);
      batch = {later_by(batch.duration, duration), later_by(batch.issuing, system_.launch),
               later_by(std::max(batch.paced, batch.issuing), duration)};
    }
    return batch;
  }

  void add_rank_class(Rank rank, const Outline& outline) {
    RankClass rank_class{.rank = rank, .outline = &outline, .slowdown = fabric_.slowdown(rank)};
    const std::span<const ChannelId> channels = wiring_.channels_of(rank);
    const auto first_seat = static_cast<std::int32_t>(system_.channel_of_seat.size());
    for (const ChannelId channel : channels) {
      rank_class.communicator_of_port.push_back(wiring_.communicator_of_channel[channel]);
    }
    for (const Step* first : outline.batches) rank_class.batches.push_back(time_batch(first, rank_class.slowdown));
    rank_class.uses.reserve(outline.uses.size());
    for (const PortUse& use : outline.uses) {
      const ChannelId channel = folding_.channels.class_of[channels[use.port]];
      std::int32_t& seat = seat_at_[2 * channels[use.port] + (use.message == kNone ? 1 : 0)];
      if (seat < first_seat) {
        seat = static_cast<std::int32_t>(system_.channel_of_seat.size());
        system_.channel_of_seat.push_back(channel);
        const Port::Kind kind = outline.ports[use.port].kind;
        std::int32_t& seats = system_.seats_at_channel[channel];
        seats = kind == Port::Kind::kSend || kind == Port::Kind::kReceive ? 2 : seats + 1;
      }
      rank_class.uses.push_back({seat, use.message == kNone ? kNone : route_at(channel, use.message, rank)});
    }
    system_.rank_classes.push_back(std::move(rank_class));
  }

  const Outlines& outlines_;
  const Wiring& wiring_;
  const Folding& folding_;
  const Fabric& fabric_;
  std::vector<double> bytes_on_class_;
  std::vector<RouteId> first_route_;   // of each class of channels
  std::vector<std::int32_t> seat_at_;  // the latest seat at each channel, sending and receiving
  System system_;
};

}  // namespace

System fold_system(const Plan& plan, const Outlines& outlines, const Wiring& wiring, const Folding& folding,
                   const Fabric& fabric, Ticks launch) {
  return SystemBuilder(outlines, wiring, folding, fabric).run(plan, launch);
}

}  // namespace meshwright::engine
