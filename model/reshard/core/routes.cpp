#include "model/reshard/core/routes.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace meshwright::reshard {
namespace {

/// Slicing a delivery spreads it over more links. It stops paying below this size, and beyond this many slices.
constexpr std::int64_t kSmallestSlice = std::int64_t{256} << 10;
constexpr std::int64_t kMostSlices = 16;
/// Of very many holders, so many are weighed for each hop, in rotation.
constexpr std::size_t kHoldersWeighed = 16;
/// A delivery goes whole from one holder if that has time to spare for so many like it.
constexpr std::int64_t kSpareDeliveries = 3;

/// Into how many slices each of `items` deliveries must be cut for `choices` ranks to get equal shares.
std::int64_t slices_for(std::int64_t items, std::int64_t choices) {
  return items >= kMostSlices * choices ? 1 : choices / std::gcd(items, choices);
}

class Router {
 public:
  Router(const std::vector<Delivery>& deliveries, Emitter& emitter)
      : emitter_(emitter),
        sent_near_(emitter.ranks()),
        sent_far_(emitter.ranks()),
        entered_(emitter.ranks()),
        by_rail_(emitter.ranks() + emitter.options.domain_size),
        owed_(emitter.ranks()) {
    std::int64_t hops = 0;
    for (const Delivery& delivery : deliveries) {
      hops += std::ssize(delivery.wanters);
      if (delivery.holders.size() > 1) ++uses_[delivery.holders.data()].deliveries;
      if (delivery.wanters.size() > 1) ++uses_[delivery.wanters.data()].deliveries;
    }
    emitter.count_transfers(hops);
    if (!uses_.empty()) spare_bytes_ = senders_spare_bytes(deliveries);
    for (const Delivery& delivery : deliveries) {
      if (is_small(delivery)) share_among_receivers(delivery, 2, owed_);
    }
    routes.first.reserve(deliveries.size());
    for (const Delivery& delivery : deliveries) {
      for (Views rest = delivery.wanters; !rest.empty();) {
        const Views wanters = in_domain_of(rest, rest.front().rank);
        route(delivery, wanters);
        rest = rest.subspan(wanters.size());
      }
    }
  }

  Routes routes;

 private:
  struct Use {
    std::int64_t deliveries = 0;
    std::size_t turn = 0;
  };

  Views in_domain_of(Views views, Rank rank) const {
    const int domain = emitter_.domain_of(rank);
    const auto before = [&](const View& view) { return emitter_.domain_of(view.rank) < domain; };
    const auto within = [&](const View& view) { return emitter_.domain_of(view.rank) == domain; };
    const auto first = std::partition_point(views.begin(), views.end(), before);
    return {first, std::partition_point(first, views.end(), within)};
  }

  /// In each domain with at `least` so many wanters, adds to each an even share of what must enter. Returns the bytes
  /// that enter them all.
  double share_among_receivers(const Delivery& delivery, std::size_t least, std::vector<double>& received) const {
    const auto bytes = static_cast<double>(delivery.slice.count * size_of(delivery.wire));
    double all = 0;
    for (Views rest = delivery.wanters; !rest.empty();) {
      const Views wanters = in_domain_of(rest, rest.front().rank);
      rest = rest.subspan(wanters.size());
      if (wanters.size() < least || !in_domain_of(delivery.holders, wanters.front().rank).empty()) continue;
      all += bytes;
      for (const View& wanter : wanters) received[wanter.rank] += bytes / static_cast<double>(wanters.size());
    }
    return all;
  }

  /// Where the receivers' links set the time, senders need not share such a delivery to keep up with them.
  bool is_small(const Delivery& delivery) const {
    return static_cast<double>(kSpareDeliveries * delivery.slice.count * size_of(delivery.wire)) <= spare_bytes_;
  }

  /// How much more crosses the network to the busiest receiver than from the busiest sender, if all is shared evenly.
  double senders_spare_bytes(const std::vector<Delivery>& deliveries) const {
    std::vector<double> received(emitter_.ranks()), sent(emitter_.ranks());
    std::map<const View*, std::pair<Views, double>> by_holders;
    for (const Delivery& delivery : deliveries) {
      double& held = by_holders.try_emplace(delivery.holders.data(), delivery.holders, 0).first->second.second;
      held += share_among_receivers(delivery, 1, received);
    }
    for (const auto& [first, entry] : by_holders) {
      for (const View& holder : entry.first)
        sent[holder.rank] += entry.second / static_cast<double>(entry.first.size());
    }
    return *std::max_element(received.begin(), received.end()) - *std::max_element(sent.begin(), sent.end());
  }

  /// `wanters` are those of one domain.
  void route(const Delivery& delivery, Views wanters) {
    const Views near = in_domain_of(delivery.holders, wanters.front().rank);
    if (near.empty()) return enter(delivery, wanters);
    for (const View& wanter : wanters) {
      if (const View* own = find_rank(near, wanter.rank)) {
        routes.first.push_back({delivery.slice, own, &wanter, delivery.wire});
        continue;
      }
      const std::int64_t slices = affordable(delivery, holder_slices(delivery, near));
      for (std::int64_t index = 0; index < slices; ++index) {
        const Slice slice = delivery.slice.share(index, slices);
        const View* from = pick_holder(delivery, near, sent_near_, slice);
        routes.first.push_back({slice, from, &wanter, delivery.wire, delivery.wanters.size() > 1});
      }
    }
  }

  /// Brings the data into a domain once, through all its wanters' links, and passes it on there.
  void enter(const Delivery& delivery, Views wanters) {
    if (is_small(delivery)) return enter_in_few_slices(delivery, wanters);
    const std::int64_t for_wanters =
        wanters.size() == 1 ? 1 : slices_for(uses_[delivery.wanters.data()].deliveries, std::ssize(wanters));
    const std::int64_t slices = affordable(delivery, std::lcm(holder_slices(delivery, delivery.holders), for_wanters));
    emitter_.count_transfers((slices - 1) * std::ssize(wanters));
    for (std::int64_t index = 0; index < slices; ++index) {
      const Slice slice = delivery.slice.share(index, slices);
      const View* from =
          pick_holder(delivery, delivery.holders, sent_far_, slice, wanters.size() == 1 ? wanters.data() : nullptr);
      // Starting at the sender's own place in its domain keeps to one rail where loads are level.
      const View* entry = least_loaded(wanters, from->rank % wanters.size(), wanters.size(),
                                       [&](const View& view) { return entered_[view.rank]; });
      entered_[entry->rank] += slice.count * size_of(delivery.wire);
      pass_on(delivery, slice, from, entry, wanters);
    }
  }

  /// Levels the wanters' links over all small deliveries together, so that each is cut only where a share ends.
  void enter_in_few_slices(const Delivery& delivery, Views wanters) {
    const std::int64_t size = size_of(delivery.wire), least = kSmallestSlice / size;
    for (Slice rest = delivery.slice; rest.count > 0;) {
      const View* entry = least_loaded(wanters, 0, wanters.size(), [&](const View& view) { return -owed_[view.rank]; });
      const std::int64_t share = std::max(least, static_cast<std::int64_t>(owed_[entry->rank]) / size);
      const Slice slice = rest.part(0, wanters.size() == 1 || rest.count - share < least ? rest.count : share);
      if (wanters.size() > 1) owed_[entry->rank] -= static_cast<double>(slice.count * size);
      pass_on(delivery, slice, pick_holder(delivery, delivery.holders, sent_far_, slice, entry), entry, wanters);
      rest = rest.part(slice.count, rest.count);
      if (rest.count > 0) emitter_.count_transfers(std::ssize(wanters));
    }
  }

  void pass_on(const Delivery& delivery, const Slice& slice, const View* from, const View* entry, Views wanters) {
    by_rail_[rail_of(*from, *entry)] += slice.count * size_of(delivery.wire);
    routes.first.push_back({slice, from, entry, delivery.wire, delivery.wanters.size() > wanters.size()});
    for (const View& wanter : wanters) {
      if (&wanter != entry) routes.relayed.push_back({slice, entry, &wanter, delivery.wire, true});
    }
  }

  std::int64_t holder_slices(const Delivery& delivery, Views holders) {
    return holders.size() == 1 ? 1 : slices_for(uses_[delivery.holders.data()].deliveries, std::ssize(holders));
  }

  static std::int64_t affordable(const Delivery& delivery, std::int64_t slices) {
    const std::int64_t most = delivery.slice.count * size_of(delivery.wire) / kSmallestSlice;
    return std::clamp<std::int64_t>(most, 1, std::min(slices, kMostSlices));
  }

  /// On a rail-optimised network, data leaves a domain by the NIC that lines up with its receiver's.
  std::size_t rail_of(const View& from, const View& to) const {
    const int size = std::max(emitter_.options.domain_size, 1);
    return from.rank - from.rank % size + to.rank % size;
  }

  /// `far` is the receiver, if that is known and in another domain.
  const View* pick_holder(const Delivery& delivery, Views holders, std::vector<std::int64_t>& sent, const Slice& slice,
                          const View* far = nullptr) {
    const View* holder = holders.data();
    if (holders.size() > 1) {
      std::size_t& turn = holders.size() > kHoldersWeighed ? turn_among_many_ : uses_[delivery.holders.data()].turn;
      holder = least_loaded(holders, turn, std::min(holders.size(), kHoldersWeighed), [&](const View& view) {
        return sent[view.rank] + (far != nullptr ? by_rail_[rail_of(view, *far)] : 0);
      });
      turn = holder - holders.data() + 1;
    }
    sent[holder->rank] += slice.count * size_of(delivery.wire);
    return holder;
  }

  template <typename Load>
  static const View* least_loaded(Views views, std::size_t first, std::size_t count, const Load& load) {
    const View* best = &views[first % views.size()];
    for (std::size_t step = 1; step < count; ++step) {
      const View& view = views[(first + step) % views.size()];
      if (load(view) < load(*best)) best = &view;
    }
    return best;
  }

  Emitter& emitter_;
  double spare_bytes_ = 0;
  std::size_t turn_among_many_ = 0;  // one for all tensors, which would otherwise each start on the same holders
  std::vector<std::int64_t> sent_near_, sent_far_, entered_;  // bytes, by rank
  std::vector<std::int64_t> by_rail_;
  std::vector<double> owed_;  // by rank: what it has yet to take in of the small deliveries that it shares
  std::unordered_map<const View*, Use> uses_;  // of sets of holders and of wanters
};

}  // namespace

Routes route_deliveries(const std::vector<Delivery>& deliveries, Emitter& emitter) {
  return std::move(Router(deliveries, emitter).routes);
}

}  // namespace meshwright::reshard
