#include "model/reshard/core/reducers.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace meshwright::reshard {
namespace {

constexpr std::int64_t kSmallestShare = 4096;  // bytes
/// Loads this small are not worth the further transfers that levelling takes, and neither is a gain this small.
constexpr double kLightLoad = 65536;
constexpr double kTolerance = 1e-4;

/// A rank that could reduce a sum.
struct Candidate {
  Rank rank = 0;
  const View* term = nullptr;
  bool wants = false;
};

/// Shares, and the bytes that each rank receives under them.
struct Deal {
  std::vector<Share> shares;
  std::vector<double> loads;

  double busiest() const { return *std::max_element(loads.begin(), loads.end()); }

  /// The bytes that reducing one element adds to the candidate's load.
  static double price(const Sum& sum, const Candidate& candidate) {
    const auto terms = std::ssize(sum.terms) - (candidate.term != nullptr ? 1 : 0) - (candidate.wants ? 1 : 0);
    return static_cast<double>(terms * size_of(sum.dtype()));
  }

  void give(const Sum& sum, const Slice& slice, const Candidate& candidate) {
    if (slice.count == 0) return;
    shares.push_back({&sum, slice, candidate.rank, candidate.term});
    loads[candidate.rank] += static_cast<double>(slice.count) * price(sum, candidate);
  }

  /// Gives as much of `rest` as keeps the candidate under `level`, and at most `most`.
  void top_up(const Sum& sum, Slice& rest, const Candidate& candidate, double level, std::int64_t most) {
    const double cost = price(sum, candidate), spare = std::max(0.0, level - loads[candidate.rank]);
    const auto count = static_cast<double>(most) * cost <= spare ? most : static_cast<std::int64_t>(spare / cost);
    give(sum, rest.part(0, count), candidate);
    rest = rest.part(count, rest.count);
  }
};

class Dealer {
 public:
  Dealer(const std::vector<Sum>& sums, Emitter& emitter) : sums_(sums), emitter_(emitter), base_(emitter.ranks()) {
    std::int64_t wanters = 0;
    for (const Sum& sum : sums) {
      emitter.refuse_beyond_limit(wanters += std::ssize(sum.wanters));
      const std::vector<Candidate>& holders = holders_of(sum);
      std::vector<Candidate> both, others;
      for (const View& wanter : sum.wanters) {
        const auto holder = std::partition_point(holders.begin(), holders.end(),
                                                 [&](const Candidate& one) { return one.rank < wanter.rank; });
        const bool holds = holder != holders.end() && holder->rank == wanter.rank;
        (holds ? both : others).push_back({wanter.rank, holds ? holder->term : nullptr, true});
        base_[wanter.rank] += static_cast<double>(sum.slice.count * size_of(sum.dtype()));
      }
      both_.push_back(emitter.keep(both));
      only_want_.push_back(emitter.keep(others));
    }
  }

  /// Wanters reduce, evenly: those that hold a term, if any do. No deal moves fewer bytes in all.
  Deal among_wanters() {
    Deal deal{.loads = base_};
    for (std::size_t index = 0; index < sums_.size(); ++index) give_to_wanters(deal, index);
    return deal;
  }

  /// Only holders reduce, which suits a reduce-scatter and sends just results down the way to the wanters.
  Deal among_holders() {
    std::unordered_map<const Views*, std::vector<std::size_t>> cells;
    for (std::size_t index = 0; index < sums_.size(); ++index) cells[sums_[index].terms.data()].push_back(index);
    Deal deal{.loads = base_};
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      const std::vector<std::size_t>& cell = cells[sums_[index].terms.data()];
      if (cell.front() != index) continue;
      if (std::any_of(cell.begin(), cell.end(), [&](std::size_t sum) { return both_[sum].empty(); })) {
        give_equal_shares(deal, cell);
      } else {
        for (const std::size_t sum : cell) give_to_wanters(deal, sum);
      }
    }
    return deal;
  }

  /// A deal in which no rank receives more than `level`, if filling the cheapest ranks first finds one.
  std::optional<Deal> under(double level) {
    emitter_.options.cancel.check();
    Deal deal{.loads = base_};
    std::vector<Slice> rests;
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      spread(deal, sums_[index], rests.emplace_back(sums_[index].slice), both_[index], level);
    }
    std::unordered_map<const Views*, std::size_t> full;  // how many of a cell's holders have no room left
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      const Sum& sum = sums_[index];
      const std::vector<Candidate>& holders = holders_of(sum);
      for (std::size_t& next = full[sum.terms.data()]; rests[index].count > 0 && next < holders.size();) {
        Candidate holder = holders[next];
        holder.wants = find_rank(sum.wanters, holder.rank) != nullptr;
        deal.top_up(sum, rests[index], holder, level, rests[index].count);
        if (rests[index].count > 0) ++next;
      }
    }
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      spread(deal, sums_[index], rests[index], only_want_[index], level);
      if (rests[index].count > 0) return std::nullopt;
    }
    return deal;
  }

  double heaviest_base() const { return *std::max_element(base_.begin(), base_.end()); }

 private:
  void give_to_wanters(Deal& deal, std::size_t index) {
    const Sum& sum = sums_[index];
    const auto candidates = both_[index].empty() ? only_want_[index] : both_[index];
    const auto count = std::ssize(candidates);
    const auto parts = std::clamp<std::int64_t>(sum.slice.count * size_of(sum.dtype()) / kSmallestShare, 1, count);
    for (std::int64_t part = 0; part < parts; ++part) {
      deal.give(sum, sum.slice.share(part, parts), candidates[parts == count ? part : turn_++ % count]);
    }
  }

  /// Deals the sums of one cell to all its holders, starting each on what it wants itself.
  void give_equal_shares(Deal& deal, const std::vector<std::size_t>& cell) {
    const std::vector<Candidate>& holders = holders_of(sums_[cell.front()]);
    std::int64_t total = 0;
    for (const std::size_t index : cell) total += sums_[index].slice.count;
    const std::int64_t each = divide_up(total, std::ssize(holders));
    std::unordered_map<Rank, std::int64_t> taken;
    const auto take = [&](const Sum& sum, Slice& rest, const Candidate& holder) {
      const Slice part = rest.part(0, each - taken[holder.rank]);
      deal.give(sum, part, holder);
      taken[holder.rank] += part.count;
      rest = rest.part(part.count, rest.count);
    };
    std::vector<Slice> rests;
    for (const std::size_t index : cell) {
      rests.push_back(sums_[index].slice);
      for (const Candidate& holder : both_[index]) take(sums_[index], rests.back(), holder);
    }
    auto holder = holders.begin();
    for (std::size_t place = 0; place < cell.size(); ++place) {
      for (; rests[place].count > 0; holder += taken[holder->rank] == each ? 1 : 0) {
        take(sums_[cell[place]], rests[place], *holder);
      }
    }
  }

  static void spread(Deal& deal, const Sum& sum, Slice& rest, std::span<const Candidate> candidates, double level) {
    auto left = std::ssize(candidates);
    for (const Candidate& candidate : candidates)
      deal.top_up(sum, rest, candidate, level, divide_up(rest.count, left--));
  }

  const std::vector<Candidate>& holders_of(const Sum& sum) {
    std::vector<Candidate>& holders = holders_[sum.terms.data()];
    if (!holders.empty()) return holders;
    for (const Views views : sum.terms) {
      for (const View& view : views) holders.push_back({view.rank, &view});
    }
    std::sort(holders.begin(), holders.end(), [](const Candidate& a, const Candidate& b) { return a.rank < b.rank; });
    return holders;
  }

  const std::vector<Sum>& sums_;
  Emitter& emitter_;
  std::int64_t turn_ = 0;
  std::vector<double> base_;  // what each rank wants
  std::unordered_map<const Views*, std::vector<Candidate>> holders_;
  std::vector<std::span<const Candidate>> both_, only_want_;  // by sum
};

/// A view of the slice alone, laid without gaps from `at`.
const View* scratch_view(const Share& share, Address at, Emitter& emitter) {
  const Slice& slice = share.slice;
  Shape dense(slice.box.size() + 1, 1);
  for (std::size_t dim = slice.box.size(); dim-- > 0;) dense[dim] = dense[dim + 1] * slice.box[dim].size;
  const DType dtype = share.sum->dtype();
  const View view{
      share.rank, dtype, 0, at + -slice.first * size_of(dtype), slice.box.data(), &emitter.keep(dense)[0] + 1};
  return emitter.keep(&view, 1).data();
}

}  // namespace

std::vector<Share> choose_reducers(const std::vector<Sum>& sums, Emitter& emitter) {
  if (sums.empty()) return {};
  Dealer dealer(sums, emitter);
  if (emitter.options.routing != Routing::kDirect) return dealer.among_holders().shares;
  Deal best = dealer.among_wanters();
  double high = best.busiest();
  if (high < kLightLoad) return std::move(best.shares);
  double low = std::max(dealer.heaviest_base(), std::reduce(best.loads.begin(), best.loads.end()) / emitter.ranks());
  while (high > low * (1 + 2 * kTolerance)) {
    const double level = (low + high) / 2;
    std::optional<Deal> deal = dealer.under(level);
    (deal ? high : low) = level;
    if (deal) best = std::move(*deal);
  }
  return std::move(best.shares);
}

std::vector<std::vector<Share>> place_results(const std::vector<Share>& shares, Emitter& emitter) {
  struct Store {
    std::size_t batch = 0;
    std::int64_t used = 0;
    std::int64_t most = 0;
    BufferId buffer = kNone;
  };
  std::vector<Store> stores(shares.empty() ? 0 : emitter.ranks());
  std::vector<std::vector<Share>> batches(1);
  for (const Share& share : shares) {
    const std::int64_t size = size_of(share.sum->dtype());
    const View* wanter = find_rank(share.sum->wanters, share.rank);
    if (wanter != nullptr && wanter->dtype == share.sum->dtype()) {
      batches.front().emplace_back(share).result = wanter;
      continue;
    }
    Store& store = stores[share.rank];
    const std::int64_t capacity = emitter.room(share.rank) / 2 / kAlignment * kAlignment;
    emitter.count_transfers(share.slice.count * size / capacity);
    for (std::int64_t done = 0; done < share.slice.count;) {
      if (store.used == capacity) std::tie(store.batch, store.used) = std::pair(store.batch + 1, 0);
      batches.resize(std::max(batches.size(), store.batch + 1));
      Share& part = batches[store.batch].emplace_back(share);
      part.slice = share.slice.part(done, (capacity - store.used) / size);
      const std::int64_t end = store.used + aligned(part.slice.count * size);
      part.result = scratch_view(part, emitter.scratch(share.rank, store.buffer, end) + store.used, emitter);
      store.used = end;
      store.most = std::max(store.most, end);
      done += part.slice.count;
    }
  }
  for (Rank rank = 0; rank < std::ssize(stores); ++rank) emitter.hold(rank, stores[rank].most);
  return batches;
}

}  // namespace meshwright::reshard
