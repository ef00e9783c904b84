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
    add_passages();
    system_.communicators = wiring_.communicators;
    system_.seats_at_channel.resize(folding_.channels.classes());
    seat_at_.resize(2 * static_cast<std::size_t>(wiring_.channels), kNone);
    system_.actors.reserve(folding_.ranks.first.size());
    for (const Rank rank : folding_.ranks.first) add_actor(rank, outlines_.programs[plan.program_of_rank[rank]]);
    return std::move(system_);
  }

 private:
  bool stands_for_class(const Wiring::Route& route) const {
    return folding_.channels.first[folding_.channels.class_of[route.channel]] == route.channel;
  }

  void add_passages() {
    std::size_t most_shares = 0;
    for (const Wiring::Route& route : wiring_.routes) {
      if (stands_for_class(route)) most_shares += wiring_.loads_of(route).size();
    }
    system_.shares.reserve(most_shares);
    bytes_on_class_.resize(system_.capacities.size());
    first_passage_.resize(folding_.channels.classes() + 1);
    for (const Wiring::Route& route : wiring_.routes) {
      if (!stands_for_class(route)) continue;
      system_.passages.push_back(passage_of(route));
      first_passage_[folding_.channels.class_of[route.channel] + 1] = static_cast<PassageId>(system_.passages.size());
    }
  }

  // What a class of channels puts on a class of links falls evenly on those links.
  Passage passage_of(const Wiring::Route& route) {
    const std::size_t first = system_.shares.size();
    for (const Demand::Load& load : wiring_.loads_of(route)) {
      const std::int32_t link = folding_.links.class_of[load.link];
      if (bytes_on_class_[link] == 0) system_.shares.push_back({link});
      bytes_on_class_[link] += load.bytes;
    }
    const std::span<Share> shares = std::span(system_.shares).subspan(first);
    Passage passage{.message = route.message,
                    .delayed = outlines_.messages[route.message].kind == Message::Kind::kDelayedSend,
                    .latency = to_ticks(route.latency_s),
                    .bytes = route.fair_bytes > 0 ? route.fair_bytes : 1,
                    .shares = shares,
                    .algorithm = route.algorithm};
    const double channels = folding_.channels.size[folding_.channels.class_of[route.channel]];
    double longest_s = 0;
    for (Share& share : shares) {
      const double bytes = std::exchange(bytes_on_class_[share.link], 0) * channels / folding_.links.size[share.link];
      share.weight = bytes / passage.bytes;
      if (bytes / system_.capacities[share.link] <= longest_s) continue;
      longest_s = bytes / system_.capacities[share.link];
      passage.tightest_link = share.link;
    }
    // A link that is free for half of the time is not what holds the flow back.
    if (2 * longest_s < route.floor_s) passage.tightest_link = kNone;
    passage.alone = to_ticks(std::max(longest_s, route.floor_s));
    if (!shares.empty()) passage.cap = passage.bytes / std::max(longest_s, route.floor_s);
    return passage;
  }

  PassageId passage_at(ChannelId channel, MessageId message, Rank rank) const {
    const auto last = system_.passages.begin() + first_passage_[channel + 1];
    const auto found = std::partition_point(system_.passages.begin() + first_passage_[channel], last,
                                            [&](const Passage& passage) { return passage.message < message; });
    if (found == last || found->message != message) {
      throw InputError("rank {} disagrees with the other members of a group about a collective", rank);
    }
    return static_cast<PassageId>(found - system_.passages.begin());
  }

  Actor::Batch time_batch(const Step* first, double slowdown) const {
    Actor::Batch batch;
    for (const Step& step : std::span(first, first->span)) {
      if (step.kind == Step::Kind::kMark) continue;
      const Ticks duration = to_ticks(step.seconds * slowdown);
      batch = {later_by(batch.duration, duration), later_by(batch.issuing, system_.launch),
               later_by(std::max(batch.paced, batch.issuing), duration)};
    }
    return batch;
  }

  void add_actor(Rank rank, const Outline& outline) {
    Actor actor{.rank = rank, .outline = &outline, .slowdown = fabric_.slowdown(rank)};
    const std::span<const ChannelId> channels = wiring_.channels_of(rank);
    const auto first_seat = static_cast<std::int32_t>(system_.channel_of_seat.size());
    for (const ChannelId channel : channels) {
      actor.communicator_of_port.push_back(wiring_.communicator_of_channel[channel]);
    }
    for (const Step* first : outline.batches) actor.batches.push_back(time_batch(first, actor.slowdown));
    actor.uses.reserve(outline.uses.size());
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
      actor.uses.push_back({seat, use.message == kNone ? kNone : passage_at(channel, use.message, rank)});
    }
    system_.actors.push_back(std::move(actor));
  }

  const Outlines& outlines_;
  const Wiring& wiring_;
  const Folding& folding_;
  const Fabric& fabric_;
  std::vector<double> bytes_on_class_;
  std::vector<PassageId> first_passage_;  // of each class of channels
  std::vector<std::int32_t> seat_at_;     // the latest seat at each channel, sending and receiving
  System system_;
};

}  // namespace

System fold_system(const Plan& plan, const Outlines& outlines, const Wiring& wiring, const Folding& folding,
                   const Fabric& fabric, Ticks launch) {
  return SystemBuilder(outlines, wiring, folding, fabric).run(plan, launch);
}

}  // namespace meshwright::engine
