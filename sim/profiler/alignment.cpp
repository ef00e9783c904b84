#include "sim/profiler/alignment.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "model/base/statistics.h"

namespace meshwright::profiler {
namespace {

struct Member {
  std::size_t rank = 0;  // a place among the traced ranks
  Slice* slice = nullptr;
};
using Match = std::vector<Member>;

/// The n-th call of a kind in a step is the same call on every member of its group.
std::vector<Match> match_collectives(std::vector<TracedRank>& ranks) {
  using Kind = std::tuple<std::size_t, CollectiveOp, std::int64_t, std::int64_t>;  // group, op, bytes and step
  std::map<std::vector<Rank>, std::size_t> group_ids = {{{}, 0}};
  std::map<std::pair<Kind, std::size_t>, std::vector<Match>> series;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    std::vector<std::size_t> groups;
    for (const ProcessGroup& group : ranks[rank].timeline.groups)
      groups.push_back(group_ids.try_emplace(group.members, group_ids.size()).first->second);
    std::map<Kind, std::vector<Slice*>> calls;
    for (const TracedRank::Call& call : ranks[rank].calls) {
      Slice& slice = ranks[rank].timeline.slices[call.slice];
      if (slice.op == CollectiveOp::kSendRecv) continue;
      const std::int64_t bytes = slice.op == CollectiveOp::kAllToAll ? 0 : slice.bytes;
      calls[{slice.group == kNone ? 0 : groups[slice.group], slice.op, bytes, call.step}].push_back(&slice);
    }
    for (const auto& [kind, slices] : calls) {
      std::vector<Match>& matches = series[{kind, slices.size()}];
      matches.resize(slices.size());
      for (std::size_t i = 0; i < slices.size(); ++i) matches[i].push_back({rank, slices[i]});
    }
  }
  std::vector<Match> all;
  for (auto& [kind, matches] : series) {
    if (matches.front().size() > 1) std::ranges::move(matches, std::back_inserter(all));
  }
  return all;
}

Nanoseconds duration(const Slice& slice) { return slice.end - slice.start; }

/// All members end together, so the one that came last took the least time. That needs no common clock.
void set_waits(const Match& match) {
  Nanoseconds shortest = duration(*match.front().slice);
  for (const Member& member : match) shortest = std::min(shortest, duration(*member.slice));
  for (const Member& member : match) member.slice->waited = duration(*member.slice) - shortest;
}

/// Traces do not name a send's peer. Of a rank's transfers of one size, the quickest is taken not to have waited.
void set_transfer_waits(RankTimeline& rank) {
  std::map<std::pair<std::int32_t, std::int64_t>, Match> alike;
  for (Slice& slice : rank.slices) {
    if (slice.category == Category::kCommunication && slice.op == CollectiveOp::kSendRecv)
      alike[{slice.group, slice.bytes}].push_back({0, &slice});
  }
  for (const auto& [kind, transfers] : alike) set_waits(transfers);
}

/// Where each rank's slices start on the first rank's clock, found by spreading out from it along the collectives.
std::vector<Nanoseconds> common_origins(const std::vector<TracedRank>& ranks, const std::vector<Match>& matches) {
  // For two ranks, how much later than the first's slices the second's must start for their ends to meet.
  std::vector<std::map<std::size_t, std::vector<double>>> lags(ranks.size());
  for (const Match& match : matches) {
    const Member& first = match.front();
    if (first.slice->op == CollectiveOp::kBroadcast || first.slice->op == CollectiveOp::kReduce) continue;
    for (auto other = match.begin() + 1; other != match.end(); ++other) {
      const auto lag = static_cast<double>(first.slice->end - other->slice->end);
      lags[first.rank][other->rank].push_back(lag);
      lags[other->rank][first.rank].push_back(-lag);
    }
  }
  std::vector<std::optional<Nanoseconds>> origins(ranks.size());
  std::vector<Nanoseconds> result;
  for (std::size_t seed = 0; seed < ranks.size(); ++seed) {
    std::vector<std::size_t> reached;
    if (!origins[seed]) origins[seed] = ranks[seed].origin, reached = {seed};
    for (std::size_t i = 0; i < reached.size(); ++i) {
      const std::size_t from = reached[i];
      for (const auto& [to, samples] : lags[from]) {
        if (origins[to]) continue;
        const Nanoseconds by_collectives = std::llround(median(samples)),
                          by_clocks = ranks[to].origin - ranks[from].origin;
        // Clocks that agree to within the scatter of the ends are taken to be one.
        const double scatter = quantile(samples, 0.9) - quantile(samples, 0.1);
        const bool agree = std::abs(static_cast<double>(by_collectives - by_clocks)) <= scatter;
        origins[to] = *origins[from] + (agree ? by_clocks : by_collectives);
        reached.push_back(to);
      }
    }
    result.push_back(*origins[seed]);
  }
  return result;
}

}  // namespace

std::vector<Nanoseconds> align_ranks(std::vector<TracedRank>& ranks) {
  const std::vector<Match> matches = match_collectives(ranks);
  for (const Match& match : matches) set_waits(match);
  const std::vector<Nanoseconds> origins = common_origins(ranks, matches);
  const Nanoseconds zero = std::ranges::min(origins);
  std::vector<Nanoseconds> offsets;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    RankTimeline& timeline = ranks[i].timeline;
    set_transfer_waits(timeline);
    for (Slice& slice : timeline.slices) slice.start += origins[i] - zero, slice.end += origins[i] - zero;
    for (StepSpan& step : timeline.steps) step.start += origins[i] - zero, step.end += origins[i] - zero;
    offsets.push_back(ranks[i].origin - origins[i]);
  }
  return offsets;
}

}  // namespace meshwright::profiler
