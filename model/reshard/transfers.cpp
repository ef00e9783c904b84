#include "model/reshard/transfers.h"

#include <algorithm>
#include <utility>

#include "model/reshard/core/patterns.h"
#include "model/reshard/core/routes.h"

namespace meshwright {
namespace {

using namespace reshard;

bool uses_collectives(const Emitter& emitter) { return emitter.options.routing != Routing::kDirect; }

void fill_blanks(const std::vector<Blank>& blanks, Emitter& emitter) {
  std::map<Rank, Copies> fills;
  for (const Blank& blank : blanks) {
    for (const View& wanter : blank.wanters) fills[wanter.rank].fill(blank.slice, &wanter, blank.identity);
  }
  for (auto& [rank, copies] : fills) emitter.append(rank, copies);
}

/// The reducer's own view of a term, else one in its domain, else the replica that it lines up with.
const View* nearest_holder(Views holders, const Share& share, const Emitter& emitter) {
  if (const View* own = find_rank(holders, share.rank)) return own;
  const int domain = emitter.domain_of(share.rank);
  const auto first = std::partition_point(holders.begin(), holders.end(),
                                          [&](const View& view) { return emitter.domain_of(view.rank) < domain; });
  const auto last = std::partition_point(first, holders.end(),
                                         [&](const View& view) { return emitter.domain_of(view.rank) == domain; });
  const Views near = first == last ? holders : Views(first, last);
  return &near[(share.term != nullptr ? share.term->replica : share.rank) % near.size()];
}

void reduce(std::vector<Share> shares, Emitter& emitter) {
  if (uses_collectives(emitter)) emit_joints(take_reduce_scatters(shares, emitter), emitter);
  std::int64_t hops = 0;
  for (const Share& share : shares) emitter.refuse_beyond_limit(hops += std::ssize(share.sum->terms));
  std::vector<Total> totals;
  for (const Share& share : shares) {
    Total& total = totals.emplace_back(Total{share.slice, {}, share.result, share.sum->reduction});
    for (const Views holders : share.sum->terms) total.terms.push_back(nearest_holder(holders, share, emitter));
  }
  emit_hops({}, totals, emitter);
}

void deliver(std::vector<Delivery> deliveries, Emitter& emitter) {
  std::vector<Joint> gathers;
  if (uses_collectives(emitter)) gathers = take_gathers(deliveries, emitter);
  Routes routes = route_deliveries(std::exchange(deliveries, {}), emitter);
  if (uses_collectives(emitter)) emit_joints(take_all_to_alls(routes.first, emitter), emitter);
  emit_hops(std::move(routes.first), {}, emitter);
  emit_hops(std::move(routes.relayed), {}, emitter);
  emit_joints(std::move(gathers), emitter);
}

}  // namespace

std::vector<std::int64_t> emit_transfers(Plan& plan, const std::vector<ShardedMove>& moves,
                                         const TransferOptions& options) {
  Emitter emitter(plan, options);
  Needs needs = find_needs(moves, emitter);
  std::vector<std::int64_t> bounds = lower_bounds(needs, plan.ranks());
  fill_blanks(needs.blanks, emitter);
  if (uses_collectives(emitter)) emit_joints(take_all_reduces(needs.sums, emitter), emitter);
  for (const std::vector<Share>& batch : place_results(choose_reducers(needs.sums, emitter), emitter)) {
    reduce(batch, emitter);
    for (const Share& share : batch) {
      const Views wanters = share.sum->wanters;
      if (wanters.size() == 1 && share.result == wanters.data()) continue;
      needs.deliveries.push_back(
          {share.slice, {share.result, 1}, wanters, wire_type(share.result->dtype, wanters.front().dtype)});
    }
    deliver(std::exchange(needs.deliveries, {}), emitter);
  }
  return bounds;
}

std::vector<std::int64_t> transfer_bounds(Plan& plan, const std::vector<ShardedMove>& moves,
                                          const TransferOptions& options) {
  Emitter emitter(plan, options);
  return lower_bounds(find_needs(moves, emitter), plan.ranks());
}

}  // namespace meshwright
