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

/// Into how many slices each of `items` deliveries must be cut for `choices` ranks to get equal shares.
std::int64_t slices_for(std::int64_t items, std::int64_t choices) {
  return items >= kMostSlices * choices ? 1 : choices / std::gcd(items, choices);
}

class Router {
 public:
  Router(const std::vector<Delivery>& deliveries, Emitter& emitter)
      : emitter_(emitter), sent_near_(emitter.ranks()), sent_far_(emitter.ranks()), entered_(emitter.ranks()) {
    std::int64_t hops = 0;
    for (const Delivery& delivery : deliveries) {
      hops += std::ssize(delivery.wanters);
      if (delivery.holders.size() > 1) ++uses_[delivery.holders.data()].deliveries;
      if (delivery.wanters.size() > 1) ++uses_[delivery.wanters.data()].deliveries;
    }
    emitter.count_transfers(hops);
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
    const std::int64_t for_wanters =
        wanters.size() == 1 ? 1 : slices_for(uses_[delivery.wanters.data()].deliveries, std::ssize(wanters));
    const std::int64_t slices = affordable(delivery, std::lcm(holder_slices(delivery, delivery.holders), for_wanters));
    emitter_.count_transfers((slices - 1) * std::ssize(wanters));
    for (std::int64_t index = 0; index < slices; ++index) {
      const Slice slice = delivery.slice.share(index, slices);
      const View* from = pick_holder(delivery, delivery.holders, sent_far_, slice);
      // Starting at the sender's own place in its domain keeps to one rail where loads are level.
      const View* entry = least_loaded(wanters, entered_, from->rank % wanters.size(), wanters.size());
      entered_[entry->rank] += slice.count * size_of(delivery.wire);
      routes.first.push_back({slice, from, entry, delivery.wire, delivery.wanters.size() > wanters.size()});
      for (const View& wanter : wanters) {
        if (&wanter != entry) routes.relayed.push_back({slice, entry, &wanter, delivery.wire, true});
      }
    }
  }

  std::int64_t holder_slices(const Delivery& delivery, Views holders) {
    return holders.size() == 1 ? 1 : slices_for(uses_[delivery.holders.data()].deliveries, std::ssize(holders));
  }

  static std::int64_t affordable(const Delivery& delivery, std::int64_t slices) {
    const std::int64_t most = delivery.slice.count * size_of(delivery.wire) / kSmallestSlice;
    return std::clamp<std::int64_t>(most, 1, std::min(slices, kMostSlices));
  }

  const View* pick_holder(const Delivery& delivery, Views holders, std::vector<std::int64_t>& sent,
                          const Slice& slice) {
    const View* holder = holders.data();
    if (holders.size() > 1) {
      std::size_t& turn = uses_[delivery.holders.data()].turn;
      holder = least_loaded(holders, sent, turn, std::min(holders.size(), kHoldersWeighed));
      turn = holder - holders.data() + 1;
    }
    sent[holder->rank] += slice.count * size_of(delivery.wire);
    return holder;
  }

  static const View* least_loaded(Views views, const std::vector<std::int64_t>& loads, std::size_t first,
                                  std::size_t count) {
    const View* best = &views[first % views.size()];
    for (std::size_t step = 1; step < count; ++step) {
      const View& view = views[(first + step) % views.size()];
      if (loads[view.rank] < loads[best->rank]) best = &view;
    }
    return best;
  }

  Emitter& emitter_;
  std::vector<std::int64_t> sent_near_, sent_far_, entered_;  // bytes, by rank
  std::unordered_map<const View*, Use> uses_;                 // of sets of holders and of wanters
};

}  // namespace

Routes route_deliveries(const std::vector<Delivery>& deliveries, Emitter& emitter) {
  return std::move(Router(deliveries, emitter).routes);
}

}  // namespace meshwright::reshard
