#include "exec/runtime/hub/measured_trace.h"

#include <algorithm>

#include "exec/runtime/hub/loads.h"
#include "model/plan/flatten.h"
#include "model/plan/membership.h"

namespace meshwright {
namespace {

// What to add to each rank's clock to get the hub's. A rank reads its clock between the order and the reply, which
// bounds the difference from both sides. Bounds that allow none at all mean that the clock is the same one.
std::vector<Nanoseconds> clock_offsets(Hub& hub, Rank ranks) {
  constexpr int kRounds = 8;
  std::vector<Nanoseconds> least(ranks, INT64_MIN), most(ranks, INT64_MAX), offsets;
  for (int round = 0; round < kRounds; ++round) {
    const Nanoseconds asked = nanoseconds_of(Clock::now());
    const std::vector<Hub::Reply> replies = hub.ask(ranks, "clock");
    for (Rank rank = 0; rank < ranks; ++rank) {
      least[rank] = std::max(least[rank], asked - replies[rank].value.integer());
      most[rank] = std::min(most[rank], nanoseconds_of(replies[rank].arrived) - replies[rank].value.integer());
    }
  }
  for (Rank rank = 0; rank < ranks; ++rank)
    offsets.push_back(least[rank] <= 0 && most[rank] >= 0 ? 0 : (least[rank] + most[rank]) / 2);
  return offsets;
}

// Ops meet in issue order: the nth collective of a rank list, or the nth transfer from one of its members to another.
class LatePeers {
 public:
  LatePeers(const Plan& plan, Trace& trace) : plan_(plan), membership_(plan), trace_(trace) {}

  void blame() {
    for (Rank rank = 0; rank < plan_.ranks(); ++rank) {
      const std::vector<ExecutedOp> ops = executed_ops(plan_.program_of(rank));
      std::map<std::pair<Channel, bool>, std::size_t> passed;
      for (OpIndex index = 0; index < std::ssize(ops); ++index) {
        for_each_channel(*ops[index].op, rank, [&](const Channel& channel, bool sends) {
          std::vector<std::vector<Party>>& meetings = meetings_[channel];
          const std::size_t turn = passed[{channel, sends}]++;
          if (meetings.size() <= turn) meetings.emplace_back();
          meetings[turn].push_back({rank, index});
        });
      }
    }
    for (const auto& [channel, meetings] : meetings_) {
      for (const std::vector<Party>& parties : meetings) blame_last(parties);
    }
  }

 private:
  using Channel = std::tuple<std::size_t, Rank, Rank>;  // a rank list, and for transfers their two ends
  struct Party {
    Rank rank;
    OpIndex op;
  };

  Nanoseconds start(const Party& party) const { return trace_.classes[party.rank].start[party.op]; }

  template <typename Visit>
  void for_each_channel(const Op& op, Rank rank, const Visit& visit) {
    const auto list = [&](GroupId group) {
      return lists_.try_emplace(membership_.members(group, rank), lists_.size()).first->second;
    };
    if (const auto* collective = std::get_if<Collective>(&op.action))
      visit({list(collective->group), kNone, kNone}, false);
    if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
      const std::size_t own = list(exchange->group);
      for (const Transfer& send : exchange->sends) visit({own, rank, membership_.peer(*exchange, send, rank)}, true);
      for (const Transfer& receive : exchange->receives)
        visit({own, membership_.peer(*exchange, receive, rank), rank}, false);
    }
  }

  void blame_last(const std::vector<Party>& parties) {
    const Party last = *std::max_element(parties.begin(), parties.end(),
                                         [&](const Party& a, const Party& b) { return start(a) < start(b); });
    for (const Party& party : parties) {
      RankTrace& own = trace_.classes[party.rank];
      const bool blames_a_peer = own.cause_rank[party.op] != kNone && own.cause_rank[party.op] != party.rank;
      const Nanoseconds latest = start(blames_a_peer ? Party{own.cause_rank[party.op], own.cause_op[party.op]} : party);
      if (last.rank == party.rank || start(last) <= latest || start(last) > own.end[party.op]) continue;
      own.cause_rank[party.op] = last.rank;
      own.cause_op[party.op] = last.op;
    }
  }

  const Plan& plan_;
  const Membership membership_;
  Trace& trace_;
  std::map<std::vector<Rank>, std::size_t> lists_;
  std::map<Channel, std::vector<std::vector<Party>>> meetings_;
};

}  // namespace

void gather_trace(Hub& hub, const Plan& plan, std::int64_t step, Measurement& result) {
  std::vector<Nanoseconds> origins = clock_offsets(hub, plan.ranks());
  const std::vector<Hub::Reply> replies = hub.ask(plan.ranks(), "trace", step);
  for (Rank rank = 0; rank < plan.ranks(); ++rank) origins[rank] += replies[rank].value["origin"].integer();
  const Nanoseconds first = *std::min_element(origins.begin(), origins.end());
  Trace& trace = result.trace;
  std::vector<std::vector<std::int64_t>> kernel_rows;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    const Value& columns = replies[rank].value;
    RankTrace own{.ranks = {rank},
                  .start = unpack<Nanoseconds>(columns["start"]),
                  .end = unpack<Nanoseconds>(columns["end"]),
                  .cause_op = unpack<OpIndex>(columns["cause"]),
                  .spread = unpack<Nanoseconds>(columns["spread"])};
    for (Nanoseconds& time : own.start) time += origins[rank] - first;
    for (Nanoseconds& time : own.end) time += origins[rank] - first;
    for (const OpIndex cause : own.cause_op) own.cause_rank.push_back(cause == kNone ? kNone : rank);
    trace.classes.push_back(std::move(own));
    kernel_rows.push_back(unpack<std::int64_t>(columns["kernel_rows"]));
  }
  LatePeers(plan, trace).blame();
  result.load = row_load(plan, kernel_rows);
  if (!result.load) return;
  for (const Hub::Reply& reply : replies)
    result.load->routed_bytes = std::max(result.load->routed_bytes, reply.value["routed_bytes"].integer());
}

}  // namespace meshwright
