#include "sim/engine/wiring.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/plan/membership.h"

namespace meshwright::engine {
namespace {

class Wirer {
 public:
  Wirer(const Plan& plan, const Outlines& outlines, const Fabric& fabric)
      : plan_(plan),
        outlines_(outlines),
        fabric_(fabric),
        membership_(plan),
        communicator_of_list_(plan.groups.size()),
        link_numbers_(fabric.links(), kNone) {}

  Wiring run(CancelToken cancel) {
    for (Rank rank = 0; rank < plan_.ranks(); ++rank) {
      wiring_.first_port.push_back(std::ssize(ends_));
      for (const Port& port : outline_of(rank).ports) ends_.push_back(ends_of(port, rank));
    }
    wiring_.first_port.push_back(std::ssize(ends_));
    number_channels();
    for (Rank rank = 0; rank < plan_.ranks(); ++rank) {
      cancel.check();
      add_paths(rank);
    }
    return std::move(wiring_);
  }

 private:
  /// Names a channel. Its owner is the sender, or a communicator's first member.
  struct Ends {
    Rank owner = 0;
    std::int32_t communicator = kNone;
    Rank receiver = kNone;
  };
  struct ByContent {
    bool operator()(const std::vector<Rank>* a, const std::vector<Rank>* b) const { return *a < *b; }
  };

  const Outline& outline_of(Rank rank) const { return outlines_.programs[plan_.program_of_rank[rank]]; }

  std::int32_t communicator_of(const Membership::Seat& seat) {
    const auto& lists = plan_.groups[seat.group].lists;
    std::vector<std::int32_t>& known = communicator_of_list_[seat.group];
    if (known.empty()) known.resize(lists.size(), kNone);
    if (known[seat.list] == kNone) {
      const auto [entry, added] = communicators_.try_emplace(&lists[seat.list], std::ssize(members_));
      if (added) members_.push_back(entry->first);
      known[seat.list] = entry->second;
    }
    return known[seat.list];
  }

  Ends ends_of(const Port& port, Rank rank) {
    if (port.kind == Port::Kind::kHost) return {rank};
    const Membership::Seat& seat = membership_.seat(port.group, rank);
    const std::int32_t communicator = communicator_of(seat);
    const std::vector<Rank>& members = *members_[communicator];
    if (port.kind == Port::Kind::kCollective) return {members.front(), communicator};
    const auto size = static_cast<std::int32_t>(members.size());
    const Rank peer = members.at(port.relative ? (seat.position + port.peer % size + size) % size : port.peer);
    return port.kind == Port::Kind::kSend ? Ends{rank, communicator, peer} : Ends{peer, communicator, rank};
  }

  // Owners number their channels in rank order, and then the other ports look theirs up.
  void number_channels() {
    const auto before = [](const Ends& a, const Ends& b) {
      return std::tie(a.communicator, a.receiver) < std::tie(b.communicator, b.receiver);
    };
    const auto same = [&](const Ends& a, const Ends& b) { return !before(a, b) && !before(b, a); };
    std::vector<std::int64_t> first_owned;
    for (Rank rank = 0; rank < plan_.ranks(); ++rank) {
      first_owned.push_back(std::ssize(channels_));
      for (std::int64_t port = wiring_.first_port[rank]; port < wiring_.first_port[rank + 1]; ++port) {
        if (ends_[port].owner == rank) channels_.push_back(ends_[port]);
      }
      std::sort(channels_.begin() + first_owned.back(), channels_.end(), before);
      channels_.erase(std::unique(channels_.begin() + first_owned.back(), channels_.end(), same), channels_.end());
    }
    first_owned.push_back(std::ssize(channels_));
    wiring_.channels = static_cast<ChannelId>(channels_.size());
    wiring_.communicators = static_cast<std::int32_t>(members_.size());
    for (const Ends& channel : channels_) wiring_.communicator_of_channel.push_back(channel.communicator);
    wiring_.channel_of_port.reserve(ends_.size());
    for (const Ends& ends : ends_) {
      const auto last = channels_.begin() + first_owned[ends.owner + 1];
      const auto found = std::lower_bound(channels_.begin() + first_owned[ends.owner], last, ends, before);
      if (found == last || !same(*found, ends)) {
        throw InputError("the plan deadlocks: rank {} never joins a communication that waits for it", ends.owner);
      }
      wiring_.channel_of_port.push_back(static_cast<ChannelId>(found - channels_.begin()));
    }
  }

  void add_paths(Rank rank) {
    const std::span<const ChannelId> channels = wiring_.channels_of(rank);
    owned_.clear();
    for (const PortUse& use : outline_of(rank).distinct_sends) {
      if (channels_[channels[use.port]].owner == rank) owned_.emplace_back(channels[use.port], use.message);
    }
    std::sort(owned_.begin(), owned_.end());
    owned_.erase(std::unique(owned_.begin(), owned_.end()), owned_.end());
    for (const auto& [channel, message] : owned_) {
      const Demand demand = demand_of(channels_[channel], outlines_.messages[message]);
      const std::int64_t first = std::ssize(wiring_.loads);
      for (const Demand::Load& load : demand.loads) {
        if (load.bytes > 0) wiring_.loads.push_back({link_number(load.link), load.bytes});
      }
      wiring_.paths.push_back({channel, message, first, std::ssize(wiring_.loads), demand.latency_s, demand.floor_s,
                               demand.fair_bytes, demand.algorithm});
    }
  }

  std::int32_t link_number(LinkId link) {
    if (link_numbers_[link] == kNone) {
      link_numbers_[link] = static_cast<std::int32_t>(wiring_.links.size());
      wiring_.links.push_back(link);
    }
    return link_numbers_[link];
  }

  Demand demand_of(const Ends& ends, const Message& message) const {
    using enum Message::Kind;
    const auto detail = static_cast<int>(message.detail);
    switch (message.kind) {
      case kCollective:
        return fabric_.collective(message.collective, *members_[ends.communicator], message.bytes, detail,
                                  message.network_slowdown, message.arithmetic);
      case kSend:
        return plan_.runtime.bare ? fabric_.raw_transfer(ends.owner, ends.receiver, message.bytes)
                                  : fabric_.transfer(ends.owner, ends.receiver, message.bytes, detail,
                                                     static_cast<int>(members_[ends.communicator]->size()));
      case kDelayedSend:
        return {.latency_s = to_seconds(message.detail), .algorithm = "given delay"};
      case kToDevice:
      case kToHost:
        return fabric_.host_copy(ends.owner, message.kind == kToDevice, message.bytes);
      default:
        return fabric_.disk(ends.owner, message.kind == kWrite, message.bytes, message.detail);
    }
  }

  const Plan& plan_;
  const Outlines& outlines_;
  const Fabric& fabric_;
  Membership membership_;
  std::map<const std::vector<Rank>*, std::int32_t, ByContent> communicators_;
  std::vector<std::vector<std::int32_t>> communicator_of_list_;
  std::vector<const std::vector<Rank>*> members_;  // of each communicator
  std::vector<Ends> ends_;                         // of each port of each rank
  std::vector<Ends> channels_;
  std::vector<std::pair<ChannelId, MessageId>> owned_;
  std::vector<std::int32_t> link_numbers_;
  Wiring wiring_;
};

}  // namespace

Wiring wire_plan(const Plan& plan, const Outlines& outlines, const Fabric& fabric, CancelToken cancel) {
  return Wirer(plan, outlines, fabric).run(cancel);
}

}  // namespace meshwright::engine
