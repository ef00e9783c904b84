#include <algorithm>
#include <array>
#include <cmath>

#include "model/cluster/library.h"
#include "model/collective/bandwidth.h"
#include "sim/network/algorithm.h"

namespace meshwright {
namespace {

using enum CollectiveKind;

// From NCCL 2.28's src/graph/tuning.cc, src/graph/paths.cc and src/enqueue.cc.
constexpr double kLl128Payload = 120.0 / 128;
constexpr double kPatEfficiency = 0.75;
constexpr int kTwoChannelRanks = 64;
constexpr double kOneChannelBytes = 16384;  // past this, further channels join in

struct Protocol {
  std::string_view ring_name, tree_name;
  double hop_s, network_hop_s;
  double efficiency, nic_efficiency;
  double proxy_s;  // the least that a step of a ring takes once the ring crosses the network
  bool chunked;    // it synchronises after each chunk, so that it needs large messages to reach full speed
  bool allowed;
};

std::array<Protocol, 3> protocols(const Cluster& cluster, const GroupShape& group) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double nic_s = cluster.nic.latency_s;
  return {{{"ring LL", "tree LL", costs.hop_ll_s, costs.network_hop_ll_s + nic_s, costs.efficiency_ll,
            costs.nic_efficiency_ll, 0, false, true},
           {"ring LL128", "tree LL128", costs.hop_ll128_s, costs.network_hop_ll128_s + nic_s, costs.efficiency_ll128,
            costs.nic_efficiency * kLl128Payload, costs.proxy_s, true, group.nvlink || group.per_domain == 1},
           {"ring Simple", "tree Simple", costs.hop_s, costs.network_hop_s + 2 * nic_s, costs.efficiency,
            costs.nic_efficiency, 2 * costs.proxy_s, true, true}}};
}

// With a fixed cost for each chunk and the best chunk size, the loss grows as the root of the time.
double ramp_seconds(const LibraryCosts& costs, double seconds) { return std::sqrt(seconds * costs.ramp_s); }

// Two stages with small buffers between them stall each other, most when they are equally fast.
double in_series(const LibraryCosts& costs, double first_s, double second_s) {
  const auto [shorter, longer] = std::minmax(first_s, second_s);
  if (shorter <= 0) return longer;
  return longer * std::pow(1 + std::pow(shorter / longer, costs.overlap), 1 / costs.overlap);
}

class Candidates {
 public:
  Candidates(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes)
      : costs_(*cluster.library_costs), kind_(kind), group_(group), bytes_(bytes) {}

  Algorithm ring(const Protocol& protocol) const {
    const int laps = kind_ == kAllReduce ? 2 : 1;
    const double passed = bytes_ * bus_factor(kind_, group_.ranks);
    const double hop_s = std::max(protocol.hop_s, crosses() && !is_rooted(kind_) ? protocol.proxy_s : 0);
    // The slowest rank's data crosses into every domain, unless the ring ends before it gets there.
    const int crossings = crosses() ? std::min(group_.domains, group_.ranks - 1) : 0;
    Algorithm ring{.name = protocol.ring_name};
    ring.latency_s =
        costs_.call_s + first_channel_seconds(bus_factor(kind_, group_.ranks)) +
        laps * ((group_.ranks - 1 - crossings) * hop_s + crossings * std::max(hop_s, protocol.network_hop_s));
    ring.local_bytes = passed / protocol.efficiency;
    ring.network_bytes = passed / protocol.nic_efficiency;
    const double own_part_s = seconds_at(bytes_ / group_.ranks / laps, costs_.copy_bandwidth);
    ring.stream_s = in_series(costs_, local_seconds(ring, protocol.chunked) + own_part_s, network_seconds(ring));
    return ring;
  }

  /// A chain inside each domain, and a double binary tree between them.
  Algorithm tree(const Protocol& protocol) const {
    Algorithm tree{.name = protocol.tree_name};
    tree.latency_s = costs_.call_s + first_channel_seconds(2) +
                     2 * ((group_.per_domain - 1) * protocol.hop_s + depth() * protocol.network_hop_s);
    tree.local_bytes = 2 * bytes_ / (protocol.efficiency * costs_.tree_efficiency);
    return through_tree(tree, protocol);
  }

  /// The switch reduces and multicasts, so a rank sends the buffer once and its own reduced part once more.
  Algorithm nvls(const Protocol& simple) const {
    Algorithm nvls{.name = crosses() ? "NVLS tree" : "NVLS"};
    nvls.latency_s = costs_.call_s + costs_.nvls_s + 2 * depth() * simple.network_hop_s;
    nvls.local_bytes = bytes_ * (1 + 1.0 / group_.per_domain) / costs_.nvls_efficiency;
    if (crosses()) return through_tree(nvls, simple);
    nvls.stream_s = local_seconds(nvls, true);
    return nvls;
  }

  /// Parallel aggregated trees: an all-gather or reduce-scatter in a logarithmic number of network hops.
  Algorithm pat(const Protocol& simple) const {
    Algorithm pat{.name = "PAT"};
    pat.latency_s = costs_.call_s + depth() * simple.network_hop_s + group_.ranks * costs_.proxy_s;
    pat.network_bytes = bytes_ * bus_factor(kind_, group_.ranks) / (simple.nic_efficiency * kPatEfficiency);
    pat.stream_s = network_seconds(pat);
    return pat;
  }

 private:
  bool crosses() const { return group_.domains > 1; }
  double depth() const { return std::log2(group_.domains); }

  double first_channel_seconds(double passes) const {
    return seconds_at(passes * std::min(bytes_, kOneChannelBytes), costs_.channel_bandwidth);
  }

  double local_seconds(const Algorithm& algorithm, bool chunked) const {
    const double seconds = seconds_at(algorithm.local_bytes, group_.local_bandwidth);
    return seconds + (chunked ? ramp_seconds(costs_, seconds) : 0);
  }

  double network_seconds(const Algorithm& algorithm) const {
    return crosses() ? algorithm.network_bytes / group_.network_bandwidth : 0;
  }

  // Each of two trees carries half of the buffer up and down. A domain is a leaf of one and has two children in the
  // other, once there are four of them.
  Algorithm through_tree(Algorithm tree, const Protocol& protocol) const {
    tree.network_bytes = bytes_ * std::min(group_.domains, 4) / 2 / protocol.nic_efficiency;
    const double steady_s = in_series(costs_, local_seconds(tree, false), network_seconds(tree));
    tree.stream_s = steady_s + costs_.tree_fill * std::sqrt(steady_s * tree.latency_s);
    return tree;
  }

  const LibraryCosts& costs_;
  CollectiveKind kind_;
  const GroupShape& group_;
  double bytes_;
};

// A peer across the network gets two channels, or one in a large communicator, but at least one for each NIC.
double peer_seconds(const Cluster& cluster, double bytes, int members) {
  const int channels = std::max(members > kTwoChannelRanks ? 1 : 2, cluster.nic.count / cluster.ports_per_node());
  return seconds_at(bytes, channels * cluster.library_costs->send_channel_bandwidth);
}

// Under LL a send has one channel and no handshake. Under Simple it has the whole link, after a handshake.
Algorithm sends(const Cluster& cluster, double bytes, int network_peers, double local_s, double network_s) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double remote_s = network_peers > 0 ? cluster.nic.latency_s + network_peers * costs.send_proxy_s : 0;
  const double wire_s = std::max(local_s, network_s);
  const double ll_s =
      (network_peers > 0 ? costs.network_hop_ll_s : 2 * costs.hop_ll_s) + seconds_at(bytes, costs.channel_bandwidth);
  const double simple_s = costs.send_s + (network_peers > 0 ? costs.network_hop_s : 0) +
                          std::max(local_s + ramp_seconds(costs, local_s), network_s) - wire_s;
  return {ll_s < simple_s ? "send LL" : "send Simple", costs.call_s + remote_s + std::min(ll_s, simple_s), wire_s,
          bytes / costs.send_efficiency, bytes / costs.send_nic_efficiency};
}

Algorithm all_to_all(const Cluster& cluster, const GroupShape& group, double bytes) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double part = bytes / group.ranks;
  const int outside = group.ranks - group.per_domain;
  const double local_s = seconds_at(part * (group.per_domain - 1) / costs.send_efficiency, group.local_bandwidth) +
                         seconds_at(part, costs.send_copy_bandwidth);
  // Domains that hold fewer ranks have fewer NICs, but also less to send.
  const double port_bandwidth =
      std::max(group.network_bandwidth / group.per_domain,
               cluster.port_bandwidth() * cluster.ports_per_node() / cluster.installed_per_node);
  double network_s = seconds_at(part * outside / costs.send_nic_efficiency, port_bandwidth);
  if (outside > 0) network_s = std::max(network_s, peer_seconds(cluster, part, group.ranks));
  Algorithm algorithm = sends(cluster, part, outside, local_s, network_s);
  algorithm.pairwise = true;
  return algorithm;
}

}  // namespace

Algorithm nccl_collective(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes) {
  if (kind == kAllToAll) return all_to_all(cluster, group, bytes);
  const Candidates candidates(cluster, kind, group, bytes);
  const std::array<Protocol, 3> all = protocols(cluster, group);
  const Protocol& simple = all.back();
  Algorithm best = candidates.ring(simple);
  const auto consider = [&](const Algorithm& algorithm) {
    if (algorithm.seconds() < best.seconds()) best = algorithm;
  };
  for (const Protocol& protocol : all) {
    if (!protocol.allowed) continue;
    consider(candidates.ring(protocol));
    if (kind == kAllReduce && group.ranks > 2) consider(candidates.tree(protocol));
  }
  const bool switch_reduces = cluster.nvlink.multicast && cluster.nvlink.mesh.empty() && group.per_domain > 2;
  if (kind == kAllReduce && switch_reduces) consider(candidates.nvls(simple));
  if ((kind == kAllGather || kind == kReduceScatter) && group.per_domain == 1) consider(candidates.pat(simple));
  return best;
}

Algorithm nccl_send(const Cluster& cluster, const Send& send) {
  const LibraryCosts& costs = *cluster.library_costs;
  // The ramp is that of the whole exchange, whose sends share the rank's links.
  const double local_s = send.over_network ? 0 : send.peers * send.bytes / costs.send_efficiency / send.bandwidth;
  Algorithm algorithm = sends(cluster, send.bytes, send.over_network ? send.peers : 0, local_s, 0);
  algorithm.stream_s = send.over_network ? peer_seconds(cluster, send.bytes, send.members) : 0;
  return algorithm;
}

}  // namespace meshwright
