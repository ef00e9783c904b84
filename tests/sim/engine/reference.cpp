#include "tests/sim/engine/reference.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "model/plan/flatten.h"
#include "model/plan/membership.h"
#include "sim/network/fabric.h"

namespace meshwright::testing {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

struct PlainOp {
  std::vector<int> after;
  int launched_after = kNone;  // this op must have started
  double issued = 0, seconds = 0;
  std::vector<int> messages;  // that must end first
  double start = kNever, end = kNever;
};

struct PlainMessage {
  std::vector<int> ops;  // that must start first
  Demand demand;
  double flows_from = kNever, end = kNever;
  double left = 1;  // as a share of the whole
};

class PlainSimulator {
 public:
  PlainSimulator(const Plan& plan, const Cluster& cluster) : fabric_(cluster, plan.ranks()), membership_(plan) {
    for (LinkId link = 0; link < fabric_.links(); ++link) capacities_.push_back(fabric_.capacity(link));
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      add_rank(rank, flatten(plan.program_of(rank)),
               plan.runtime.launch_s > 0 ? plan.runtime.launch_s : cluster.device.launch_s);
    }
    first_op_.push_back(static_cast<int>(ops_.size()));
  }

  std::vector<std::vector<double>> run() {
    do {
      while (propagate()) {
      }
    } while (move_clock());
    std::vector<std::vector<double>> ends(first_op_.size() - 1);
    for (std::size_t rank = 0; rank < ends.size(); ++rank) {
      for (int op = first_op_[rank]; op < first_op_[rank + 1]; ++op) ends[rank].push_back(ops_[op].end);
    }
    return ends;
  }

 private:
  using Pair = std::tuple<std::vector<Rank>, Rank, Rank>;

  void add_rank(Rank rank, const Program& program, double launch_s) {
    first_op_.push_back(static_cast<int>(ops_.size()));
    std::map<StreamId, int> tails;
    std::map<std::vector<Rank>, int> last_on_communicator;
    int issued = 0, last_launch = kNone;
    const auto take_turn = [&](GroupId group) {
      const int op = static_cast<int>(ops_.size()) - 1;
      const auto [entry, first] = last_on_communicator.try_emplace(membership_.members(group, rank), op);
      if (!first) ops_.back().after.push_back(std::exchange(entry->second, op));
      ops_.back().launched_after = std::exchange(last_launch, op);
    };
    for (const Op& op : program.ops()) {
      PlainOp& plain = ops_.emplace_back();
      for (const OpIndex wait : op.waits) plain.after.push_back(first_op_.back() + wait);
      if (tails.contains(op.stream)) plain.after.push_back(tails[op.stream]);
      tails[op.stream] = static_cast<int>(ops_.size()) - 1;
      if (!std::holds_alternative<Mark>(op.action)) plain.issued = launch_s * issued++;
      if (const auto* kernel = std::get_if<Kernel>(&op.action))
        plain.seconds = *kernel->work.seconds * fabric_.slowdown(rank);
      if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
        take_turn(exchange->group);
        add_exchange(rank, *exchange);
      }
      if (const auto* collective = std::get_if<Collective>(&op.action)) {
        take_turn(collective->group);
        const std::vector<Rank>& members = membership_.members(collective->group, rank);
        join({members, kNone, kNone}, rank).demand =
            fabric_.collective(collective->kind, members, collective->count, collective->root, 1,
                               {collective->dtype, collective->reduction});
      }
    }
  }

  void add_exchange(Rank rank, const Exchange& exchange) {
    const std::vector<Rank>& members = membership_.members(exchange.group, rank);
    std::set<int> peers;
    for (const Transfer& send : exchange.sends) peers.insert(send.peer);
    for (const Transfer& send : exchange.sends) {
      const Rank peer = membership_.peer(exchange, send, rank);
      join({members, rank, peer}, kNone).demand =
          fabric_.transfer(rank, peer, send.bytes, static_cast<int>(peers.size()));
    }
    for (const Transfer& receive : exchange.receives)
      join({members, membership_.peer(exchange, receive, rank), rank}, rank);
  }

  PlainMessage& join(const Pair& pair, Rank side) {
    const auto [entry, added] = numbers_.try_emplace({pair, turns_[{pair, side}]++}, messages_.size());
    if (added) messages_.emplace_back();
    ops_.back().messages.push_back(entry->second);
    messages_[entry->second].ops.push_back(static_cast<int>(ops_.size()) - 1);
    return messages_[entry->second];
  }

  bool propagate() {
    bool moved = false;
    for (PlainOp& op : ops_) {
      if (op.end != kNever) continue;
      double start = op.issued;
      for (const int before : op.after) start = std::max(start, ops_[before].end);
      if (op.launched_after != kNone) start = std::max(start, ops_[op.launched_after].start);
      op.end = start + op.seconds;
      for (const int message : op.messages) op.end = std::max(op.end, messages_[message].end);
      moved |= op.start != start || op.end != kNever;
      op.start = start;
    }
    for (PlainMessage& message : messages_) {
      if (message.flows_from != kNever) continue;
      double met = 0;
      for (const int op : message.ops) met = std::max(met, ops_[op].start);
      message.flows_from = met + message.demand.latency_s;
      if (message.demand.loads.empty()) message.end = message.flows_from + message.demand.floor_s;
      moved |= met != kNever;
    }
    return moved;
  }

  bool move_clock() {
    std::vector<PlainMessage*> active;
    std::vector<PlainFlow> flows;
    double next = kNever;
    for (PlainMessage& message : messages_) {
      if (message.end != kNever) continue;
      if (message.flows_from > now_) {
        next = std::min(next, message.flows_from);
        continue;
      }
      const Demand& demand = message.demand;
      active.push_back(&message);
      flows.push_back({.cap = demand.floor_s > 0 ? demand.fair_bytes / demand.floor_s : kNever});
      for (const auto& load : demand.loads) flows.back().shares.push_back({load.link, load.bytes / demand.fair_bytes});
    }
    const std::vector<double> rates = plain_max_min(capacities_, flows);
    const auto end_of = [&](std::size_t i) { return now_ + active[i]->left * active[i]->demand.fair_bytes / rates[i]; };
    for (std::size_t i = 0; i < active.size(); ++i) next = std::min(next, end_of(i));
    for (std::size_t i = 0; i < active.size(); ++i) {
      if (end_of(i) <= next + 1e-15) active[i]->end = next;
      active[i]->left -= (next - now_) * rates[i] / active[i]->demand.fair_bytes;
    }
    now_ = next;
    return next != kNever;
  }

  Fabric fabric_;
  Membership membership_;
  std::vector<double> capacities_;
  std::vector<int> first_op_;
  std::vector<PlainOp> ops_;
  std::vector<PlainMessage> messages_;
  std::map<std::pair<Pair, Rank>, int> turns_;
  std::map<std::pair<Pair, int>, int> numbers_;
  double now_ = 0;
};

}  // namespace

std::vector<double> plain_max_min(std::vector<double> capacities, const std::vector<PlainFlow>& flows) {
  std::vector<double> rates(flows.size(), -1);
  while (std::count(rates.begin(), rates.end(), -1) > 0) {
    std::vector<double> weights(capacities.size());
    for (std::size_t i = 0; i < flows.size(); ++i) {
      for (const auto& share : flows[i].shares) weights[share.link] += rates[i] < 0 ? share.weight : 0;
    }
    std::vector<double> most(flows.size(), kNever);
    for (std::size_t i = 0; i < flows.size(); ++i) {
      if (rates[i] >= 0) continue;
      most[i] = flows[i].cap;
      for (const auto& share : flows[i].shares)
        most[i] = std::min(most[i], capacities[share.link] / weights[share.link]);
    }
    const double level = *std::min_element(most.begin(), most.end());
    for (std::size_t i = 0; i < flows.size(); ++i) {
      if (most[i] > level * (1 + 1e-13)) continue;
      rates[i] = level;
      for (const auto& share : flows[i].shares) capacities[share.link] -= level * share.weight;
    }
  }
  return rates;
}

std::vector<std::vector<double>> plain_simulation(const Plan& plan, const Cluster& cluster) {
  return PlainSimulator(plan, cluster).run();
}

}  // namespace meshwright::testing
