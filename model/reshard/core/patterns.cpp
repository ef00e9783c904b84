#include "model/reshard/core/patterns.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace meshwright::reshard {
namespace {

/// Padding is worth a collective if it is this small a share of the data, or this few bytes.
constexpr double kPaddingShare = 0.25;
constexpr double kFreePadding = 65536;

/// Whether scratch can hold an element of each segment, on both sides.
bool fits(const Joint& joint, const Emitter& emitter) {
  const std::int64_t least = 2 * std::ssize(joint.ranks) * size_of(joint.dtype);
  return std::all_of(joint.ranks.begin(), joint.ranks.end(), [&](Rank rank) { return emitter.room(rank) >= least; });
}

bool worth_it(const Joint& joint, const Emitter& emitter) {
  double total = 0, longest = 0;
  for (const Segment& segment : joint.segments) {
    const auto bytes = static_cast<double>(length_of(segment) * size_of(joint.dtype));
    total += bytes;
    longest = std::max(longest, bytes);
  }
  const double padding = longest * static_cast<double>(joint.segments.size()) - total;
  const bool pinned = emitter.options.routing == Routing::kPinned;
  return fits(joint, emitter) && (pinned || padding <= std::max(kFreePadding, kPaddingShare * total));
}

/// Builds a joint whose members sit in the order of their data, which lets it run on the shards themselves.
class Seating {
 public:
  explicit Seating(Joint joint) : joint_(std::move(joint)) {}

  Segment& segment_of(Rank rank) {
    const auto [seat, fresh] = seats_.try_emplace(rank, joint_.ranks.size());
    if (fresh) {
      joint_.ranks.push_back(rank);
      joint_.segments.emplace_back();
    }
    return joint_.segments[seat->second];
  }
  const std::vector<Rank>& seated() const { return joint_.ranks; }

  /// Seats the other members. If one member has all the data, the collective is `rooted` at it.
  Joint finish(const std::vector<Rank>& members, CollectiveKind rooted) {
    if (joint_.ranks.size() == 1) {
      joint_.kind = rooted;
      joint_.root =
          static_cast<std::int32_t>(std::find(members.begin(), members.end(), joint_.ranks[0]) - members.begin());
      joint_.ranks = members;
    } else {
      for (const Rank rank : members) segment_of(rank);
    }
    return std::move(joint_);
  }

 private:
  Joint joint_;
  std::unordered_map<Rank, std::size_t> seats_;
};

std::vector<Rank> ranks_of(Views views) {
  std::vector<Rank> ranks;
  for (const View& view : views) ranks.push_back(view.rank);
  return ranks;
}

Views sorted_and_kept(std::vector<View> views, Emitter& emitter) {
  std::sort(views.begin(), views.end(), [](const View& a, const View& b) { return a.rank < b.rank; });
  return emitter.keep(views);
}

/// The views in `of` whose ranks are also in `among`.
std::vector<const View*> common_views(Views of, Views among) {
  std::vector<const View*> found;
  const bool few = of.size() <= among.size();
  for (const View& view : few ? of : among) {
    if (const View* other = find_rank(few ? among : of, view.rank)) found.push_back(few ? &view : other);
  }
  return found;
}

/// The gathers that fill one set of replicas.
class Gathering {
 public:
  Gathering(std::span<const Delivery> deliveries, Emitter& emitter)
      : deliveries_(deliveries), wanters_(deliveries.front().wanters), emitter_(emitter) {
    for (const Delivery& delivery : deliveries) owners_.push_back(common_views(delivery.holders, wanters_));
  }

  /// Returns false, and adds nothing, if no collective suits.
  bool add_to(std::vector<Joint>& joints, std::vector<Delivery>& scatters) {
    const bool replicated = std::any_of(owners_.begin(), owners_.end(), [](const auto& one) { return one.size() > 1; });
    std::vector<Delivery> needed;
    std::vector<Joint> found = replicated ? along_lines() : std::vector{among_all(needed)};
    const auto suits = [&](const Joint& joint) { return joint.ranks.size() > 1 && worth_it(joint, emitter_); };
    if (found.empty() || !std::all_of(found.begin(), found.end(), suits)) return false;
    std::move(found.begin(), found.end(), std::back_inserter(joints));
    scatters.insert(scatters.end(), needed.begin(), needed.end());
    return true;
  }

 private:
  Seating seating() const { return Seating({.kind = CollectiveKind::kAllGather, .dtype = deliveries_.front().wire}); }

  /// Where several wanters hold each delivery, they may form lines in each of which exactly one does.
  std::vector<Joint> along_lines() const {
    const std::size_t count = owners_.front().size();
    std::vector<Seating> lines(count, seating());
    std::unordered_map<Rank, std::size_t> line_of;
    for (std::size_t index = 0; index < deliveries_.size(); ++index) {
      if (owners_[index].size() != count) return {};
      for (std::size_t line = 0; line < count; ++line) {
        const View* owner = owners_[index][line];
        if (line_of.try_emplace(owner->rank, line).first->second != line) return {};
        lines[line].segment_of(owner->rank).push_back({deliveries_[index].slice, {owner, 1}, wanters_});
      }
    }
    if (line_of.size() != wanters_.size()) return {};
    std::vector<Joint> joints;
    for (Seating& line : lines) joints.push_back(line.finish(std::vector(line.seated()), CollectiveKind::kBroadcast));
    return joints;
  }

  /// What no wanter holds is scattered so as to level the segments.
  Joint among_all(std::vector<Delivery>& scatters) const {
    std::int64_t total = 0;
    std::vector<std::int64_t> lengths(wanters_.size());
    for (std::size_t index = 0; index < deliveries_.size(); ++index) {
      const std::int64_t count = deliveries_[index].slice.count;
      total += count;
      if (!owners_[index].empty()) lengths[find_rank(wanters_, owners_[index][0]->rank) - wanters_.data()] += count;
    }
    const std::int64_t level = divide_up(total, std::ssize(wanters_));
    Seating seats = seating();
    std::size_t next = 0;
    for (std::size_t index = 0; index < deliveries_.size(); ++index) {
      const Delivery& delivery = deliveries_[index];
      if (!owners_[index].empty()) {
        seats.segment_of(owners_[index][0]->rank).push_back({delivery.slice, {owners_[index][0], 1}, wanters_});
        continue;
      }
      for (std::int64_t done = 0; done < delivery.slice.count;) {
        while (lengths[next] >= level) ++next;
        const Slice slice = delivery.slice.part(done, level - lengths[next]);
        const Views owner = wanters_.subspan(next, 1);
        scatters.push_back({slice, delivery.holders, owner, delivery.wire});
        seats.segment_of(owner[0].rank).push_back({slice, owner, wanters_});
        lengths[next] += slice.count;
        done += slice.count;
      }
    }
    return seats.finish(ranks_of(wanters_), CollectiveKind::kBroadcast);
  }

  std::span<const Delivery> deliveries_;
  Views wanters_;
  Emitter& emitter_;
  std::vector<std::vector<const View*>> owners_;  // by delivery: the holders that are also wanters
};

/// For each term of the sum, the holder that is the same replica. Empty if a term has too few.
Views line_of_terms(const Sum& sum, std::int32_t replica, Emitter& emitter) {
  std::vector<View> line;
  for (const Views holders : sum.terms) {
    const auto found =
        std::find_if(holders.begin(), holders.end(), [&](const View& v) { return v.replica == replica; });
    if (found == holders.end()) return {};
    line.push_back(*found);
  }
  return sorted_and_kept(std::move(line), emitter);
}

/// Which set of ranks each rank is in, once the two ends of every hop are in the same.
std::vector<Rank> connected_sets(const std::vector<Hop>& hops, Rank ranks) {
  std::vector<Rank> parent(ranks);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](Rank rank) {
    while (parent[rank] != rank) rank = parent[rank] = parent[parent[rank]];
    return rank;
  };
  for (const Hop& hop : hops) {
    const Rank from = root(hop.from->rank), to = root(hop.to->rank);
    parent[std::max(from, to)] = std::min(from, to);
  }
  for (Rank rank = 0; rank < ranks; ++rank) parent[rank] = root(rank);
  return parent;
}

std::optional<Joint> as_all_to_all(const std::vector<const Hop*>& hops, Emitter& emitter) {
  Joint joint{.kind = CollectiveKind::kAllToAll, .dtype = hops.front()->wire};
  std::unordered_map<Rank, std::size_t> seats;
  for (const auto end : {&Hop::from, &Hop::to}) {
    for (const Hop* hop : hops) {
      if (hop->wire != joint.dtype) return std::nullopt;
      if (seats.try_emplace((hop->*end)->rank, seats.size()).second) joint.ranks.push_back((hop->*end)->rank);
    }
  }
  const std::size_t members = seats.size();
  if (members < 2 || hops.size() < members * members) return std::nullopt;
  joint.segments.resize(members * members);
  for (const Hop* hop : hops) {
    joint.segments[seats[hop->from->rank] * members + seats[hop->to->rank]].push_back(
        {hop->slice, {hop->from, 1}, {hop->to, 1}});
  }
  if (!worth_it(joint, emitter)) return std::nullopt;
  return joint;
}

}  // namespace

std::vector<Joint> take_all_reduces(std::vector<Sum>& sums, Emitter& emitter) {
  std::vector<Joint> joints;
  std::erase_if(sums, [&](const Sum& sum) {
    if (sum.wanters.size() != sum.terms.size()) return false;
    std::vector<View> line;
    for (const Views holders : sum.terms) {
      const std::vector<const View*> wanting = common_views(holders, sum.wanters);
      if (wanting.size() != 1) return false;
      line.push_back(*wanting.front());
    }
    const Part part{sum.slice, sorted_and_kept(std::move(line), emitter), sum.wanters};
    joints.push_back({CollectiveKind::kAllReduce, ranks_of(sum.wanters), sum.dtype(), sum.reduction, 0, {{part}}});
    return true;
  });
  return joints;
}

std::vector<Joint> take_reduce_scatters(std::vector<Share>& shares, Emitter& emitter) {
  std::vector<Share> rest;
  std::vector<std::vector<Share>> lines;
  std::map<std::pair<const Views*, std::int32_t>, std::size_t> line_index;
  for (const Share& share : shares) {
    if (share.term == nullptr) {
      rest.push_back(share);
      continue;
    }
    const auto [line, fresh] = line_index.try_emplace({share.sum->terms.data(), share.term->replica}, lines.size());
    (fresh ? lines.emplace_back() : lines[line->second]).push_back(share);
  }
  std::vector<Joint> joints;
  for (const std::vector<Share>& line : lines) {
    const Sum& sum = *line.front().sum;
    const Views terms = line_of_terms(sum, line.front().term->replica, emitter);
    Seating seats({.kind = CollectiveKind::kReduceScatter, .dtype = sum.dtype(), .reduction = sum.reduction});
    for (const Share& share : line) seats.segment_of(share.rank).push_back({share.slice, terms, {share.result, 1}});
    Joint joint = seats.finish(ranks_of(terms), CollectiveKind::kReduce);
    if (!terms.empty() && worth_it(joint, emitter)) {
      joints.push_back(std::move(joint));
    } else {
      rest.insert(rest.end(), line.begin(), line.end());
    }
  }
  shares = std::move(rest);
  return joints;
}

std::vector<Joint> take_gathers(std::vector<Delivery>& deliveries, Emitter& emitter) {
  std::vector<Joint> joints;
  if (std::all_of(deliveries.begin(), deliveries.end(), [](const Delivery& one) { return one.wanters.size() == 1; })) {
    return joints;
  }
  std::vector<Delivery> rest;
  std::vector<std::vector<Delivery>> sets;
  std::unordered_map<const View*, std::size_t> set_index;
  for (const Delivery& delivery : deliveries) {
    if (delivery.wanters.size() == 1) {
      rest.push_back(delivery);
      continue;
    }
    const auto [set, fresh] = set_index.try_emplace(delivery.wanters.data(), sets.size());
    (fresh ? sets.emplace_back() : sets[set->second]).push_back(delivery);
  }
  for (const std::vector<Delivery>& set : sets) {
    if (!Gathering(set, emitter).add_to(joints, rest)) rest.insert(rest.end(), set.begin(), set.end());
  }
  deliveries = std::move(rest);
  return joints;
}

std::vector<Joint> take_all_to_alls(std::vector<Hop>& hops, Emitter& emitter) {
  const std::vector<Rank> set_of = connected_sets(hops, emitter.ranks());
  std::vector<std::vector<const Hop*>> sets(emitter.ranks());
  for (const Hop& hop : hops) sets[set_of[hop.from->rank]].push_back(&hop);
  std::vector<Joint> joints;
  std::vector<bool> taken(sets.size());
  for (std::size_t set = 0; set < sets.size(); ++set) {
    if (std::optional<Joint> joint = sets[set].empty() ? std::nullopt : as_all_to_all(sets[set], emitter)) {
      joints.push_back(std::move(*joint));
      taken[set] = true;
    }
  }
  std::erase_if(hops, [&](const Hop& hop) { return taken[set_of[hop.from->rank]]; });
  return joints;
}

}  // namespace meshwright::reshard
