#include "model/links/links.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "model/base/limits.h"
#include "model/base/rounding.h"
#include "model/base/units.h"
#include "model/plan/trace_times.h"

namespace meshwright {
namespace {

constexpr GroupId kInNode = 0, kBetweenNodes = 1, kBarrier = 2;
constexpr BufferId kSent = 0, kReceived = 1, kToken = 2;
constexpr int kMostPeers = 16;
constexpr int kMostRanksTimesPeers = 200'000;

// A round-robin tournament. With an odd number of players, each rests in one round.
int rounds_for(int players, int peers) {
  return players < 2 ? 0 : std::min(peers + players % 2, players - 1 + players % 2);
}

int opponent(int player, int players, int round) {
  const int circle = players - 1 + players % 2;
  if (player == circle) return round;
  const int other = ((2 * round - player) % circle + circle) % circle;
  return other != player ? other : circle < players ? circle : kNone;
}

std::string link_name(const Cluster& cluster, Rank rank, bool leaves_node) {
  const int device = rank % cluster.devices_per_node;
  if (leaves_node && cluster.nic.count > 0) {
    const auto first_of = [&](int port) { return divide_up(port * cluster.nic.count, cluster.ports_per_node()); };
    const auto first = first_of(cluster.port_of(rank)), last = first_of(cluster.port_of(rank) + 1) - 1;
    return first == last ? fmt::format("NIC {}", first) : fmt::format("NICs {}-{}", first, last);
  }
  if (cluster.shared_cores > 0) return fmt::format("loopback of local rank {}", device);
  return fmt::format("{} of GPU {}", cluster.nvlink.bandwidth > 0 ? "NVLink" : "PCIe", device);
}

}  // namespace

Plan plan_links(const Field& job, const PlanContext& context) {
  job.allow_only(with_common_keys({"bytes", "ranks", "ranks_per_node", "peers"}));
  const std::int64_t bytes = job["bytes"].bytes();
  if (bytes < 1 || bytes > limits::kTensorBytes)
    job["bytes"].fail("must be from 1 B to {}", format_bytes(limits::kTensorBytes));
  const Cluster& cluster = context.cluster;
  const int in_two_nodes =
      cluster.shared_cores > 0 && cluster.nodes == 0 ? 4 : std::max(cluster.nodes, 2) * cluster.devices_per_node;
  const auto ranks = static_cast<Rank>(job["ranks"].integer_or(in_two_nodes, 2, limits::kRanks));
  const auto peers = static_cast<int>(job["peers"].integer_or(3, 1, kMostPeers));
  if (ranks * peers > kMostRanksTimesPeers) {
    job["ranks"].fail("{} ranks x {} peers is too much to plan; the limit is {}", ranks, peers, kMostRanksTimesPeers);
  }
  const int per_node = std::min(ranks, cluster.devices_per_node);
  if (ranks % per_node != 0) job["ranks"].fail("{} do not fill nodes of {}; give ranks_per_node", ranks, per_node);
  const int nodes = ranks / per_node;

  Plan plan{.description = LinksDescription{bytes}, .program_of_rank = std::vector<std::int32_t>(ranks)};
  std::iota(plan.program_of_rank.begin(), plan.program_of_rank.end(), 0);
  for (const char* name : {"in node", "between nodes", "barrier"})
    plan.groups.push_back({name, {plan.program_of_rank}});
  for (Rank rank = 0; rank < ranks; ++rank) {
    Program& program = plan.programs.emplace_back();
    program.buffers = {{"sent", bytes, BufferKind::kInput, Lifetime::kPersistent},
                       {"received", bytes, BufferKind::kOutput, Lifetime::kPersistent},
                       {"token", sizeof(float), BufferKind::kScratch, Lifetime::kPersistent}};
    const auto play = [&](GroupId group, int player, int players, int stride) {
      for (int round = 0; round < rounds_for(players, peers); ++round) {
        program.ops().push_back(
            {Collective{CollectiveKind::kAllReduce, kBarrier, {kToken}, {kToken}, 1, DType::kFloat32}});
        const int other = opponent(player, players, round);
        const Rank peer = rank + (other - player) * stride;
        if (other != kNone)
          program.ops().push_back({Exchange{group, {{peer, {kSent}, bytes}}, {{peer, {kReceived}, bytes}}}});
      }
    };
    play(kInNode, rank % per_node, per_node, 1);
    play(kBetweenNodes, rank / per_node, nodes, per_node);
  }
  return plan;
}

std::vector<LinkTime> link_times(const Plan& plan, const Trace& trace, const Cluster& cluster) {
  const TraceTimes times(plan, trace);
  std::map<std::pair<Rank, Rank>, TimeSpent> pairs;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    const std::vector<Op>& ops = plan.program_of(rank).ops();
    for (std::size_t op = 0; op < ops.size() && times.class_of(rank) != kNone; ++op) {
      const auto* exchange = std::get_if<Exchange>(&ops[op].action);
      if (exchange == nullptr || exchange->sends.empty()) continue;
      const TimeSpent spent = times.spent(times.class_of(rank), op);
      TimeSpent& slower = pairs[std::minmax(rank, exchange->sends[0].peer)];
      if (spent.own_s > slower.own_s) slower = spent;
    }
  }
  std::map<std::pair<bool, Rank>, LinkTime> links;
  for (const auto& [ends, spent] : pairs) {
    const bool leaves_node = cluster.node_of(ends.first) != cluster.node_of(ends.second);
    for (const Rank rank : {ends.first, ends.second}) {
      LinkTime& link = links[{leaves_node, rank}];
      const int peers = ++link.peers;
      const int place = (ends.first + ends.second - rank) % cluster.devices_per_node;
      double& with_peer = link.seconds_by_peer.try_emplace(place, spent.own_s).first->second;
      with_peer = std::min(with_peer, spent.own_s);
      if (peers > 1 && spent.own_s >= link.seconds) continue;
      std::string host = times.class_of(rank) != kNone ? trace.classes[times.class_of(rank)].host : "";
      if (host.empty()) host = fmt::format("node {}", cluster.node_of(rank));
      link = {rank,        leaves_node,    host,  link_name(cluster, rank, leaves_node),
              spent.own_s, spent.spread_s, peers, link.seconds_by_peer};
    }
  }
  std::vector<LinkTime> result;
  for (auto& [key, link] : links) {
    // Neighbours may share a NIC, and the slower of them stands for it.
    const bool shared = link.leaves_node && !result.empty() && result.back().link == link.link &&
                        result.back().leaves_node && cluster.node_of(result.back().rank) == cluster.node_of(link.rank);
    if (!shared) {
      result.push_back(std::move(link));
    } else if (link.seconds > result.back().seconds) {
      result.back() = std::move(link);
    }
  }
  return result;
}

}  // namespace meshwright
