#include "model/reshard/core/needs.h"

#include <limits>
#include <unordered_map>

#include "model/base/text.h"
#include "model/reshard/core/cells.h"

namespace meshwright::reshard {
namespace {

/// Each source term is weighed against each destination term.
constexpr std::size_t kMostTermPairs = 100'000'000;

double identity_of(Reduction reduction) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (reduction == Reduction::kMax) return -kInfinity;
  if (reduction == Reduction::kMin) return kInfinity;
  return reduction == Reduction::kProd ? 1 : 0;
}

std::int64_t volume(std::span<const Interval> box) {
  std::int64_t count = 1;
  for (const Interval& interval : box) count *= interval.size;
  return count;
}

/// Finds the needs of one tensor.
class Intersection {
 public:
  Intersection(const ShardedMove& move, Emitter& emitter, Needs& needs)
      : move_(move), emitter_(emitter), needs_(needs), src_(move.src, emitter), dst_(move.dst, emitter) {}

  void add_needs() {
    // Counting first refuses an impossible job before it takes the memory.
    auto count = std::ssize(needs_.deliveries) + std::ssize(needs_.sums);
    for (const Cell& to : dst_.all()) {
      src_.for_each_overlap(to.box, [&](const Cell&) { ++count; });
      emitter_.refuse_beyond_limit(count);
    }
    if (move_.src.terms == 1 && needs_.deliveries.empty()) needs_.deliveries.reserve(count);
    for (const Cell& to : dst_.all()) {
      std::int64_t covered = 0;
      src_.for_each_overlap(to.box, [&](const Cell& from) {
        const Slice slice = overlap(from, to);
        covered += slice.count;
        to.terms.size() == 1 ? add(slice, from.terms, to.terms.front(), false) : add_partial(slice, from, to);
      });
      if (covered > volume(to.box) || (covered < volume(to.box) && !emitter_.options.fill_only_held))
        refuse(to, covered);
    }
  }

 private:
  Slice overlap(const Cell& from, const Cell& to) {
    const std::span<Interval> box = emitter_.keep(to.box.data(), to.box.size());
    for (std::size_t dim = 0; dim < box.size(); ++dim) {
      const std::int64_t start = std::max(box[dim].start, from.box[dim].start);
      box[dim] = {start, std::min(box[dim].end(), from.box[dim].end()) - start};
    }
    return {box, 0, volume(box)};
  }

  void add(const Slice& slice, std::span<const Views> terms, Views wanters, bool chosen) {
    if (terms.empty()) {
      needs_.blanks.push_back({slice, wanters, identity_of(move_.dst.reduction)});
    } else if (terms.size() == 1) {
      needs_.deliveries.push_back({slice, terms.front(), wanters, wire_type(move_.src.dtype, move_.dst.dtype), chosen});
    } else {
      needs_.sums.push_back({slice, terms, wanters, move_.src.reduction, chosen});
    }
  }

  /// Whether source terms may be dealt out to destination terms, rather than reduced first.
  bool terms_carry_over() const {
    const ShardSet &src = move_.src, &dst = move_.dst;
    const bool casts_commute = src.dtype == dst.dtype || (is_floating(src.dtype) && is_floating(dst.dtype));
    if (src.terms == 1 || src.reduction != dst.reduction || !casts_commute) return false;
    return src.reduction != Reduction::kAvg || src.terms == dst.terms ||
           (src.terms % dst.terms == 0 && is_floating(src.dtype));
  }

  void add_partial(const Slice& slice, const Cell& from, const Cell& to) {
    emitter_.count_transfers(std::ssize(to.terms));
    const bool averaged = move_.dst.reduction == Reduction::kAvg;
    if (averaged && !terms_carry_over()) {
      for (const Views wanters : to.terms) add(slice, from.terms, wanters, true);
      return;
    }
    std::vector<std::vector<Views>> dealt(to.terms.size());
    if (terms_carry_over()) {
      if (from.terms.size() * to.terms.size() > kMostTermPairs) {
        throw InputError("{} partial terms x {} is too much to plan; the limit is {}", from.terms.size(),
                         to.terms.size(), kMostTermPairs);
      }
      const std::size_t most = averaged ? from.terms.size() / to.terms.size() : from.terms.size();
      for (const Views holders : from.terms) dealt[nearest_term({&holders, 1}, to, dealt, most)].push_back(holders);
    } else {
      dealt[nearest_term(from.terms, to, dealt, 1)].assign(from.terms.begin(), from.terms.end());
    }
    for (std::size_t term = 0; term < dealt.size(); ++term)
      add(slice, emitter_.keep(dealt[term]), to.terms[term], true);
  }

  /// The destination term with room that has most of `terms` on its own ranks; of those, the least used.
  std::size_t nearest_term(std::span<const Views> terms, const Cell& to, const std::vector<std::vector<Views>>& dealt,
                           std::size_t most) {
    std::size_t best = 0;
    std::tuple<int, std::size_t, std::size_t> best_cost{1, 0, 0};
    for (std::size_t step = 0; step < dealt.size(); ++step) {
      const std::size_t term = (turn_ + step) % dealt.size();
      if (dealt[term].size() >= most) continue;
      int local = 0;
      for (const Views holders : terms) {
        for (const View& wanter : to.terms[term]) local += find_rank(holders, wanter.rank) != nullptr ? 1 : 0;
      }
      // Values that are everywhere go to the first term, as in PyTorch and Paddle.
      const std::tuple cost{-local, dealt[term].size(), local > 0 ? term : step};
      if (cost < best_cost) std::tie(best, best_cost) = std::pair(term, cost);
    }
    turn_ = best + 1;
    return best;
  }

  [[noreturn]] void refuse(const Cell& to, std::int64_t covered) const {
    Shape offset, shape;
    for (const Interval& interval : to.box) {
      offset.push_back(interval.start);
      shape.push_back(interval.size);
    }
    throw InputError("{}: the sources {} the box of shape {} at {}, which rank {} wants", printable(move_.name),
                     covered < volume(to.box) ? "do not cover" : "overlap in", format_shape(shape),
                     format_shape(offset), to.terms.front().front().rank);
  }

  const ShardedMove& move_;
  Emitter& emitter_;
  Needs& needs_;
  Cells src_;
  Cells dst_;
  std::size_t turn_ = 0;
};

}  // namespace

DType wire_type(DType from, DType to) { return size_of(from) < size_of(to) ? from : to; }

Needs find_needs(const std::vector<ShardedMove>& moves, Emitter& emitter) {
  Needs needs;
  for (const ShardedMove& move : moves) Intersection(move, emitter, needs).add_needs();
  return needs;
}

std::vector<std::int64_t> lower_bounds(const Needs& needs, Rank ranks) {
  std::vector<std::int64_t> bounds(ranks);
  // Wanters are charged for everything at once, and refunded what they hold, so that replicas cost no more than cells.
  std::unordered_map<const View*, std::pair<Views, std::int64_t>> wanted;
  const auto charge = [&](Views wanters, std::int64_t bytes) {
    if (wanters.size() == 1) {
      bounds[wanters.front().rank] += bytes;
    } else {
      wanted.try_emplace(wanters.data(), wanters, 0).first->second.second += bytes;
    }
  };
  for (const Delivery& delivery : needs.deliveries) {
    if (delivery.chosen) continue;
    const std::int64_t bytes = delivery.slice.count * size_of(delivery.wire);
    charge(delivery.wanters, bytes);
    const bool few_hold = delivery.holders.size() < delivery.wanters.size();
    for (const View& view : few_hold ? delivery.holders : delivery.wanters) {
      if (find_rank(few_hold ? delivery.wanters : delivery.holders, view.rank) != nullptr) bounds[view.rank] -= bytes;
    }
  }
  // Joining T terms takes T - 1 transfers, of which only the last can also serve a wanter.
  double unplaced = 0;
  for (const Sum& sum : needs.sums) {
    if (sum.chosen) continue;
    charge(sum.wanters, sum.slice.count * std::min(size_of(sum.dtype()), size_of(sum.wanters.front().dtype)));
    unplaced += static_cast<double>(sum.slice.count * size_of(sum.dtype())) * static_cast<double>(sum.terms.size() - 2);
  }
  for (const auto& [first, entry] : wanted) {
    for (const View& wanter : entry.first) bounds[wanter.rank] += entry.second;
  }
  if (unplaced == 0) return bounds;
  for (const std::int64_t bytes : bounds) unplaced += static_cast<double>(bytes);
  std::int64_t& busiest = *std::max_element(bounds.begin(), bounds.end());
  busiest = std::max(busiest, static_cast<std::int64_t>(std::min(unplaced / ranks, 9e18)));
  return bounds;
}

}  // namespace meshwright::reshard
