#include "model/reshard/core/hops.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "model/reshard/core/rounds.h"

namespace meshwright::reshard {
namespace {

/// A hop's turn to be sent. Within a round, each rank sends first to the next rank, then to the one after, and so on.
struct Turn {
  std::int32_t round = 0;
  std::int32_t cut = 0;  // which part of a portion that was too large for scratch
  std::int32_t distance = 0;
  Rank from = 0;
  std::int32_t alone = 0;  // for a small hop, minus the size of its type: wide types first need no padding
  std::int32_t hop = 0;
  std::int32_t tally = kNone;

  auto key() const { return std::tie(round, cut, distance, from, alone, hop); }
  auto channel() const { return std::tie(round, cut, distance, from); }
};

/// How far a total has got. Its first term overwrites, and each later one needs a launch after the one before.
struct Tally {
  Reduction reduction = Reduction::kSum;
  int terms = 0;
  int arrived = 0;
};

/// One rank's part of a wave: a round, or as much of one as its scratch holds.
struct Wave {
  std::pair<std::int32_t, std::int32_t> index;  // the round, and the wave within it
  std::int64_t used = 0;
  BufferId scratch = kNone;
  Copies pack;
  Exchange exchange;
  Copies unpack;
  Copies local;  // rides with whichever launch there is anyway
  std::map<std::tuple<const View*, const Interval*, std::int64_t, std::int64_t>, Address> packed;
};

class Waves {
 public:
  Waves(std::vector<Hop> hops, const std::vector<Total>& totals, Emitter& emitter)
      : emitter_(emitter),
        rounds_(rounds_needed(hops, totals, emitter)),
        hops_(std::move(hops)),
        waves_(emitter.ranks()) {
    turns_.reserve(hops_.size());
    add_hops();
    add_totals(totals);
  }

  void emit() {
    if (rounds_ > 1) {
      std::sort(turns_.begin(), turns_.end(), [](const Turn& a, const Turn& b) { return a.key() < b.key(); });
    } else {
      order_by_sender();
    }
    for (std::span<const Turn> rest = turns_; !rest.empty();) {
      const std::size_t fused = message_length(rest);
      send(rest.first(fused));
      // Hops lie in their receivers' order, and so are far apart in this one.
      if (rest.size() > 16) __builtin_prefetch(&hops_[rest[16].hop]);
      if (rest.size() > 8) __builtin_prefetch(hops_[rest[8].hop].slice.box.data());
      rest = rest.subspan(fused);
    }
    // A rank's own term comes last, so that the first can be received straight into the result.
    for (const Turn& turn : own_terms_) land(turn, hops_[turn.hop].from);
    for (Rank rank = 0; rank < emitter_.ranks(); ++rank) flush(rank);
  }

 private:
  /// The size to which messages are cut or fused. A wave has room for two, so that a rank can send while it receives.
  std::int64_t grain(Rank rank) const { return emitter_.room(rank) / 2 / kAlignment * kAlignment; }

  /// Where everything fits one wave, each rank's own order is all that matters, and this one is kind to the cache.
  void order_by_sender() {
    std::vector<std::size_t> ends(emitter_.ranks() + 1), receives(emitter_.ranks());
    for (const Turn& turn : turns_) {
      ++ends[turn.from + 1];
      ++receives[(turn.from + turn.distance) % emitter_.ranks()];
    }
    for (Rank rank = 0; rank < emitter_.ranks(); ++rank) {
      waves_[rank].exchange.sends.reserve(ends[rank + 1]);
      waves_[rank].exchange.receives.reserve(receives[rank]);
    }
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<Turn> sorted(turns_.size());
    for (const Turn& turn : turns_) sorted[ends[turn.from]++] = turn;
    Turn* first = sorted.data();
    for (const std::size_t end : ends) {
      std::sort(first, sorted.data() + end, [](const Turn& a, const Turn& b) { return a.key() < b.key(); });
      first = sorted.data() + end;
    }
    turns_ = std::move(sorted);
  }

  Rank distance_of(const Hop& hop) const {
    return hop.to->rank - hop.from->rank + (hop.to->rank < hop.from->rank ? emitter_.ranks() : 0);
  }

  void add_hops() {
    std::vector<std::pair<std::int64_t, std::size_t>> remote;  // the pair of ranks, and the hop
    for (std::size_t index = 0; index < hops_.size(); ++index) {
      const Hop& hop = hops_[index];
      if (hop.from->rank == hop.to->rank) {
        if (hop.from != hop.to) waves_[hop.to->rank].local.add(hop.slice, hop.from, hop.to);
      } else if (rounds_ == 1) {
        queue(index, 0, 0, kNone);
      } else {
        remote.emplace_back(std::int64_t{hop.from->rank} * emitter_.ranks() + hop.to->rank, index);
      }
    }
    std::sort(remote.begin(), remote.end());
    for (auto first = remote.begin(), last = first; first != remote.end();) {
      std::int64_t bytes = 0;
      for (; last != remote.end() && last->first == first->first; ++last) bytes += bytes_of(hops_[last->second]);
      Portions portions(bytes, rounds_, distance_of(hops_[first->second]));
      for (; first != last; ++first) add_hop(first->second, portions);
    }
  }

  /// The hop's first part takes its place in the list.
  void add_hop(std::size_t index, Portions& portions) {
    const Hop whole = hops_[index];
    portions.take(whole.slice, size_of(whole.wire), [&](const Slice& portion, std::int32_t round) {
      Hop hop = whole;
      hop.slice = portion;
      std::int64_t cuts = 1;
      for (const View* end : {hop.from, hop.to}) {
        if (bytes_of(hop) <= emitter_.room(end->rank) || in_place(*end, hop)) continue;
        cuts = std::max(cuts, divide_up(portion.count, grain(end->rank) / size_of(hop.wire)));
      }
      emitter_.count_transfers(cuts - (portion.first == whole.slice.first ? 1 : 0));
      for (std::int32_t cut = 0; cut < cuts; ++cut) {
        hop.slice = portion.share(cut, cuts);
        const bool first = hop.slice.first == whole.slice.first;
        (first ? hops_[index] : hops_.emplace_back()) = hop;
        queue(first ? index : hops_.size() - 1, round, cut, kNone);
      }
    });
  }

  void add_totals(const std::vector<Total>& totals) {
    std::map<Rank, std::int64_t> bytes;
    for (const Total& total : totals) bytes[total.to->rank] += total.slice.count * size_of(total.to->dtype);
    std::map<Rank, Portions> streams;
    for (const Total& total : totals) {
      const Rank rank = total.to->rank;
      Portions& portions = streams.try_emplace(rank, bytes[rank], rounds_, 0).first->second;
      portions.take(total.slice, size_of(total.to->dtype),
                    [&](const Slice& portion, std::int32_t round) { add_total(total, portion, round); });
    }
  }

  void add_total(const Total& total, const Slice& portion, std::int32_t round) {
    std::int64_t room = emitter_.room(total.to->rank);
    for (const View* term : total.terms) room = std::min(room, emitter_.room(term->rank));
    const std::int64_t size = size_of(total.to->dtype);
    const std::int64_t cuts = portion.count * size <= room ? 1 : divide_up(portion.count, room / 2 / size);
    emitter_.count_transfers(cuts * std::ssize(total.terms));
    for (std::int32_t cut = 0; cut < cuts; ++cut) {
      tallies_.push_back({total.reduction, static_cast<int>(total.terms.size())});
      for (const View* term : total.terms) {
        hops_.push_back({portion.share(cut, cuts), term, total.to, total.to->dtype});
        queue(hops_.size() - 1, round, cut, static_cast<std::int32_t>(tallies_.size() - 1));
      }
    }
  }

  void queue(std::size_t index, std::int32_t round, std::int32_t cut, std::int32_t tally) {
    const Hop& hop = hops_[index];
    const std::int32_t alone = bytes_of(hop) < kSmallHopBytes ? -static_cast<std::int32_t>(size_of(hop.wire)) : 1;
    (hop.from->rank == hop.to->rank ? own_terms_ : turns_)
        .push_back({round, cut, distance_of(hop), hop.from->rank, alone, static_cast<std::int32_t>(index), tally});
  }

  /// How many of the turns go as one message: small ones between the same two ranks.
  std::size_t message_length(std::span<const Turn> turns) const {
    const Turn& first = turns.front();
    std::int64_t bytes = 0;
    std::size_t length = 1;
    for (; first.alone < 0 && length < turns.size(); ++length) {
      const Turn& next = turns[length];
      if (next.channel() != first.channel() || next.alone > 0) break;
      bytes += bytes_of(hops_[turns[length - 1].hop]);
      const Hop& hop = hops_[next.hop];
      if (bytes + bytes_of(hop) > std::min(grain(hop.from->rank), grain(hop.to->rank))) break;
    }
    return length;
  }

  void send(std::span<const Turn> message) {
    const Hop& first = hops_[message.front().hop];
    const Rank from = first.from->rank, to = first.to->rank;
    std::int64_t bytes = 0;
    for (const Turn& turn : message) bytes += bytes_of(hops_[turn.hop]);
    const std::int32_t tally = message.front().tally;
    const bool alone = message.size() == 1, overwrites = tally == kNone || tallies_[tally].arrived == 0;
    std::optional<Address> source = alone ? in_place(*first.from, first) : std::nullopt;
    std::optional<Address> target = alone && overwrites ? in_place(*first.to, first) : std::nullopt;
    const bool reusable = alone && first.shared && !source;
    const std::tuple key{first.from, first.slice.box.data(), first.slice.first, first.slice.count};
    Wave &sender = waves_[from], &receiver = waves_[to];

    meet(message.front().round, from, source || (reusable && sender.packed.contains(key)) ? 0 : bytes, to,
         target ? 0 : bytes);
    if (reusable && sender.packed.contains(key)) source = sender.packed[key];
    if (!source) {
      source = stage(from, bytes);
      for_each_part(message, *source, [&](const Turn& turn, const Place& place) {
        sender.pack.add(hops_[turn.hop].slice, hops_[turn.hop].from, place);
      });
      if (reusable) sender.packed[key] = *source;
    }
    if (!target) {
      target = stage(to, bytes);
      for_each_part(message, *target, [&](const Turn& turn, const Place& place) { land(turn, place); });
    } else if (tally != kNone) {
      ++tallies_[tally].arrived;
    }
    sender.exchange.sends.push_back({to, *source, bytes});
    receiver.exchange.receives.push_back({from, *target, bytes});
  }

  template <typename Visit>
  void for_each_part(std::span<const Turn> message, Address at, const Visit& visit) const {
    for (const Turn& turn : message) {
      visit(turn, Place(at, hops_[turn.hop].wire));
      at = at + bytes_of(hops_[turn.hop]);
    }
  }

  /// Brings both ranks to the first wave that has room on both. No rank goes back, so waves cannot deadlock.
  void meet(std::int32_t round, Rank from, std::int64_t from_bytes, Rank to, std::int64_t to_bytes) {
    const auto first_fit = [&](Rank rank, std::int64_t bytes) {
      const Wave& wave = waves_[rank];
      const bool full = bytes > 0 && wave.used + bytes > emitter_.room(rank);
      return std::max(std::pair(round, 0), std::pair(wave.index.first, wave.index.second + (full ? 1 : 0)));
    };
    const auto index = std::max(first_fit(from, from_bytes), first_fit(to, to_bytes));
    for (const Rank rank : {from, to}) {
      if (waves_[rank].index < index) flush(rank);
      waves_[rank].index = index;
    }
  }

  Address stage(Rank rank, std::int64_t bytes) {
    Wave& wave = waves_[rank];
    const Address at = emitter_.scratch(rank, wave.scratch, wave.used + bytes) + wave.used;
    wave.used += aligned(bytes);
    return at;
  }

  void land(const Turn& turn, const Place& from) {
    const Hop& hop = hops_[turn.hop];
    Copies& unpack = waves_[hop.to->rank].unpack;
    const int layer = turn.tally == kNone ? 0 : tallies_[turn.tally].arrived++;
    if (layer == 0) return unpack.add(hop.slice, from, hop.to);
    const Tally& tally = tallies_[turn.tally];
    const bool averaged = tally.reduction == Reduction::kAvg;
    unpack.add(hop.slice, from, hop.to, layer, averaged ? Reduction::kSum : tally.reduction,
               averaged && tally.arrived == tally.terms ? tally.terms : 1);
  }

  void flush(Rank rank) {
    Wave& wave = waves_[rank];
    (wave.pack.empty() ? wave.unpack : wave.pack).absorb(wave.local);
    emitter_.append(rank, wave.pack);
    if (!wave.exchange.sends.empty() || !wave.exchange.receives.empty()) {
      wave.exchange.group = emitter_.everyone();
      emitter_.append(rank, std::exchange(wave.exchange, {}));
    }
    emitter_.append(rank, wave.unpack);
    wave.used = 0;
    wave.packed.clear();
  }

  Emitter& emitter_;
  std::int64_t rounds_;
  std::vector<Hop> hops_;
  std::vector<Turn> turns_;
  std::vector<Turn> own_terms_;
  std::vector<Tally> tallies_;
  std::vector<Wave> waves_;
};

}  // namespace

void emit_hops(std::vector<Hop> hops, const std::vector<Total>& totals, Emitter& emitter) {
  if (hops.empty() && totals.empty()) return;
  Waves(std::move(hops), totals, emitter).emit();
}

}  // namespace meshwright::reshard
