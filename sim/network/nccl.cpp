#include <algorithm>
#include <cmath>

#include "model/cluster/library.h"
#include "model/collective/bandwidth.h"
#include "sim/network/algorithm.h"
#include "sim/network/nccl_tuner.h"

namespace meshwright {
namespace {

using enum CollectiveKind;

// From NCCL 2.28's src/graph/tuning.cc, src/graph/paths.cc and src/enqueue.cc.
constexpr double kLl128NetworkHop = 1.6;      // against LL's
constexpr double kLl128TreeHop = 1.25 / 1.9;  // against a ring's
constexpr double kPatEfficiency = 0.75;
constexpr double kPatRankS = 2.8e-6;
constexpr double kNvlsS = 25e-6;
constexpr int kTwoChannelRanks = 64;
constexpr int kRingChannels = 32;
constexpr int kPeersPerBatch = 8;
constexpr double kOneChannelBytes = 16384;  // past this, further channels join in
constexpr double kStepBytes = 4096;  // what one channel passes on in a step of a small all-gather; half if it reduces
/// NCCL changes protocol late, but not so late that Simple would win with this many times its latency.
constexpr double kLateness = 2;
constexpr double kMeasuredRingHops = 7;  // in a node of eight GPUs

struct ProtocolCosts {
  std::string_view ring_name, tree_name;
  double hop_s, tree_hop_s, network_hop_s;
  double efficiency, nic_efficiency;
  double proxy_s;  // added to each step of a ring that crosses the network
  bool chunked;    // it synchronises after each chunk, so that it needs large messages to reach full speed
};

// An LL128 step synchronises less than a Simple one. Where a node's times make it the dearer, the excess stands for
// some cost of the whole call, so a longer ring has no more of it.
double ll128_hop_seconds(const LibraryCosts& costs, const GroupShape& group) {
  const double excess_s = std::max(0.0, costs.hop_ll128_s - costs.hop_s);
  return costs.hop_ll128_s - excess_s * std::max(0.0, 1 - kMeasuredRingHops / (group.ranks - 1));
}

ProtocolCosts costs_of(const Cluster& cluster, const GroupShape& group, Protocol protocol) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double nic_s = cluster.nic.latency_s;
  switch (protocol) {
    case Protocol::kLl:
      return {"ring LL",
              "tree LL",
              costs.hop_ll_s,
              costs.hop_ll_s,
              costs.network_hop_ll_s + nic_s,
              costs.efficiency_ll,
              costs.nic_efficiency_ll,
              0,
              false};
    case Protocol::kLl128:
      return {"ring LL128",
              "tree LL128",
              ll128_hop_seconds(costs, group),
              ll128_hop_seconds(costs, group) * kLl128TreeHop,
              costs.network_hop_ll_s * kLl128NetworkHop + nic_s,
              costs.efficiency * kLl128Payload,
              costs.nic_efficiency * kLl128Payload,
              costs.proxy_s,
              false};
    default:
      return {"ring Simple",    "tree Simple",        costs.hop_s,   costs.hop_s, costs.network_hop_s + 2 * nic_s,
              costs.efficiency, costs.nic_efficiency, costs.proxy_s, true};
  }
}

// With a fixed cost for each chunk and the best chunk size, the loss grows as the root of the time.
double ramp_seconds(const LibraryCosts& costs, double seconds) { return std::sqrt(seconds * costs.ramp_s); }

// Between the sum of two times, at an exponent of 1, and the longer of them.
double overlapped(double first_s, double second_s, double exponent) {
  const auto [shorter, longer] = std::minmax(first_s, second_s);
  if (shorter <= 0) return longer;
  return longer * std::pow(1 + std::pow(shorter / longer, exponent), 1 / exponent);
}

// What is left of a latency once streaming has hidden some of it.
double exposed(const LibraryCosts& costs, double latency_s, double stream_s) {
  return overlapped(latency_s, stream_s, costs.pipelining) - stream_s;
}

class Candidates {
 public:
  Candidates(const Cluster& cluster, CollectiveKind kind, const GroupShape& group)
      : cluster_(cluster), costs_(*cluster.library_costs), kind_(kind), group_(group) {}

  Algorithm ring(Protocol which, double bytes) const {
    const ProtocolCosts protocol = costs_of(cluster_, group_, which);
    const int laps = kind_ == kAllReduce ? 2 : 1;
    const double passes = bus_factor(kind_, group_.ranks);
    Algorithm ring{.name = protocol.ring_name,
                   .local_bytes = bytes * passes / protocol.efficiency,
                   .network_bytes = bytes * passes / protocol.nic_efficiency};
    // A ring takes one step more than it has hops, which moves the rank's own part.
    const double own_part_s =
        seconds_at(bytes / group_.ranks * costs_.efficiency / protocol.efficiency, costs_.copy_bandwidth);
    // A rack has more NICs than a ring has channels to use them.
    const double channels_s =
        crosses() ? seconds_at(ring.network_bytes, kRingChannels * costs_.ring_channel_bandwidth) : 0;
    ring.stream_s =
        in_series(local_seconds(ring, protocol.chunked) + own_part_s, std::max(network_seconds(ring), channels_s));
    // Steps go in lockstep round the ring, so each waits for the proxy threads at its crossings.
    const double hop_s = protocol.hop_s + (crosses() && !is_rooted(kind_) ? protocol.proxy_s : 0);
    // The slowest rank's data crosses into every domain, unless the ring ends before it gets there.
    const int crossings = crosses() ? std::min(group_.domains, group_.ranks - 1) : 0;
    const double hops_s =
        laps * ((group_.ranks - 1 - crossings) * hop_s + crossings * std::max(hop_s, protocol.network_hop_s));
    const double own_step_s = protocol.chunked ? protocol.hop_s : 0;
    const double one_channel_bytes =
        std::max(kOneChannelBytes, group_.ranks * kStepBytes / (kind_ == kAllGather ? 1 : 2));
    ring.latency_s =
        costs_.call_s +
        exposed(costs_, hops_s + own_step_s + first_channel_seconds(bytes, passes, one_channel_bytes), ring.stream_s);
    return ring;
  }

  /// A chain inside each domain, and a double binary tree between them.
  Algorithm tree(Protocol which, double bytes) const {
    const ProtocolCosts protocol = costs_of(cluster_, group_, which);
    const double hops_s = 2 * ((group_.per_domain - 1) * protocol.tree_hop_s + depth() * protocol.network_hop_s);
    return through_tree({.name = protocol.tree_name,
                         .latency_s = costs_.call_s + first_channel_seconds(bytes, 2, kOneChannelBytes) + hops_s,
                         .local_bytes = 2 * bytes / (protocol.efficiency * costs_.tree_efficiency)},
                        protocol, bytes,
                        costs_.tree_nic_efficiency > 0 ? costs_.tree_nic_efficiency : costs_.send_nic_efficiency);
  }

  /// The switch reduces and multicasts, so a rank sends the buffer once and its own reduced part once more.
  Algorithm nvls(double bytes) const {
    const ProtocolCosts simple = costs_of(cluster_, group_, Protocol::kSimple);
    Algorithm nvls{.name = crosses() ? "NVLS tree" : "NVLS",
                   .latency_s = costs_.call_s + kNvlsS + 2 * depth() * simple.network_hop_s,
                   .local_bytes = bytes * (1 + 1.0 / group_.per_domain) / costs_.nvls_efficiency};
    if (crosses()) {
      nvls = through_tree(nvls, simple, bytes, costs_.send_nic_efficiency);
      const double bus_bytes = bytes * bus_factor(kind_, group_.ranks);
      nvls.stream_s = std::max(nvls.stream_s, seconds_at(bus_bytes, group_.per_domain * costs_.nvls_tree_bandwidth));
      return nvls;
    }
    const double seconds = local_seconds(nvls, false);
    nvls.stream_s = seconds + std::sqrt(seconds * (costs_.nvls_ramp_s > 0 ? costs_.nvls_ramp_s : costs_.ramp_s));
    return nvls;
  }

  /// Parallel aggregated trees: an all-gather or reduce-scatter in a logarithmic number of network hops.
  Algorithm pat(double bytes) const {
    const ProtocolCosts simple = costs_of(cluster_, group_, Protocol::kSimple);
    Algorithm pat{.name = "PAT",
                  .latency_s = costs_.call_s + depth() * simple.network_hop_s + group_.ranks * kPatRankS,
                  .network_bytes = bytes * bus_factor(kind_, group_.ranks) / (simple.nic_efficiency * kPatEfficiency)};
    pat.stream_s = network_seconds(pat);
    return pat;
  }

 private:
  bool crosses() const { return group_.domains > 1; }
  double depth() const { return std::log2(group_.domains); }

  double first_channel_seconds(double bytes, double passes, double one_channel_bytes) const {
    return seconds_at(passes * std::min(bytes, one_channel_bytes), costs_.channel_bandwidth);
  }

  double local_seconds(const Algorithm& algorithm, bool chunked) const {
    const double seconds = seconds_at(algorithm.local_bytes, group_.local_bandwidth);
    return seconds + (chunked ? ramp_seconds(costs_, seconds) : 0);
  }

  double network_seconds(const Algorithm& algorithm) const {
    return crosses() ? algorithm.network_bytes / group_.network_bandwidth : 0;
  }

  // Two stages with small buffers between them stall each other, most when they are equally fast.
  double in_series(double first_s, double second_s) const { return overlapped(first_s, second_s, costs_.overlap); }

  // Each of two trees carries half of the buffer up and down. A domain is a leaf of one and has two children in the
  // other, once there are four of them, and then its NICs serve several peers as an exchange's do. The ways up and
  // down have threads of their own, so the stages stall each other less than a ring's.
  Algorithm through_tree(Algorithm tree, const ProtocolCosts& protocol, double bytes, double crowded_efficiency) const {
    const double crowding = group_.domains > 2 ? std::min(1.0, crowded_efficiency / costs_.nic_efficiency) : 1;
    tree.network_bytes = bytes * std::min(group_.domains, 4) / 2 / (protocol.nic_efficiency * crowding);
    const double steady_s = overlapped(local_seconds(tree, false), network_seconds(tree), 2 * costs_.overlap);
    tree.stream_s = steady_s + costs_.tree_fill * std::sqrt(steady_s * tree.latency_s);
    return tree;
  }

  const Cluster& cluster_;
  const LibraryCosts& costs_;
  CollectiveKind kind_;
  const GroupShape& group_;
};

// Under the protocol that NCCL would choose. Where it changes late to a faster one, the time holds level until that
// one catches up, so that more bytes never take less time. On links far slower than usual it changes sooner.
template <typename Price>
Algorithm under_chosen_protocol(const ProtocolLimits& limits, double bytes, const Price& price) {
  double least_s = 0;
  double from = 0;
  int protocol = 0;
  for (; bytes >= limits[protocol]; from = limits[protocol++]) {
    if (limits[protocol] > from)
      least_s = std::max(least_s, price(static_cast<Protocol>(protocol), limits[protocol]).seconds());
  }
  Algorithm algorithm = price(static_cast<Protocol>(protocol), bytes);
  algorithm.latency_s += std::max(0.0, least_s - algorithm.seconds());
  Algorithm simple = price(Protocol::kSimple, bytes);
  simple.latency_s = std::max(simple.latency_s, kLateness * price(Protocol::kSimple, 0).latency_s);
  return simple.seconds() < algorithm.seconds() ? simple : algorithm;
}

// A peer across the network gets two channels, or one in a large communicator, but at least one for each NIC.
double peer_seconds(const Cluster& cluster, double bytes, int members) {
  const int channels = std::max(members > kTwoChannelRanks ? 1 : 2, cluster.nic.count / cluster.ports_per_node());
  return seconds_at(bytes, channels * cluster.library_costs->send_channel_bandwidth);
}

// A small send has half of one channel's threads, the rest being the receive's. Larger ones spread over channels,
// which caps that cost at the time of one chunk.
Algorithm sends(const Cluster& cluster, double bytes, int peers, int network_peers, double local_s, double network_s) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double wire_s = std::max(local_s, network_s);
  const double channel_s = seconds_at(bytes, costs.channel_bandwidth / 2);
  const double chunk_s = costs.send_s + (network_peers > 0 ? costs.network_hop_s : 0);
  const double reach_s = network_peers > 0
                             ? costs.network_hop_ll_s + cluster.nic.latency_s + network_peers * costs.send_proxy_s
                             : costs.send_hop_s * (1 + (std::min(peers, kPeersPerBatch) - 1.0) / kPeersPerBatch);
  // Peers are served a batch at a time, and each batch has a ramp of its own.
  const double batches = std::max(1.0, static_cast<double>(peers - network_peers) / kPeersPerBatch);
  const double stream_s = std::max(
      local_s + batches * ramp_seconds(costs, local_s / batches) * std::min(1.0, channel_s / std::max(chunk_s, 1e-12)),
      network_s);
  // Where the spine may set the pace, these links' own time says nothing of how much latency the stream hides.
  const bool spine_limits = network_peers > 0 && cluster.network.oversubscription > 1;
  const double start_s = reach_s + std::min(channel_s, chunk_s);
  return {channel_s < chunk_s ? "send LL" : "send Simple",
          costs.call_s + (spine_limits ? start_s : overlapped(start_s, stream_s, costs.pipelining) - wire_s), wire_s,
          bytes / costs.send_efficiency, bytes / costs.send_nic_efficiency};
}

Algorithm all_to_all(const Cluster& cluster, const GroupShape& group, double bytes) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double part = bytes / group.ranks;
  const int outside = group.ranks - group.per_domain;
  const double local_s = seconds_at(part * (group.per_domain - 1) / costs.send_efficiency, group.local_bandwidth) +
                         seconds_at(part, costs.send_copy_bandwidth);
  // The smallest domain has the fewest NICs, and each of its ranks the most to send.
  const double port_bandwidth =
      std::max(group.network_bandwidth / group.per_domain,
               std::min(cluster.port_bandwidth() * cluster.ports_per_node() / cluster.installed_per_node,
                        cluster.pcie.bandwidth));
  const int fewest = std::clamp(group.ranks - group.per_domain * (group.domains - 1), 1, group.per_domain);
  double network_s = seconds_at(part * (group.ranks - fewest) / costs.send_nic_efficiency, port_bandwidth);
  if (outside > 0) network_s = std::max(network_s, peer_seconds(cluster, part, group.ranks));
  Algorithm algorithm = sends(cluster, part, group.ranks - 1, outside, local_s, network_s);
  algorithm.pairwise = true;
  return algorithm;
}

// As ncclNvlsSupported in NCCL's src/include/device.h.
bool nvls_allows(Arithmetic arithmetic) {
  if (size_of(arithmetic.dtype) == 1 || arithmetic.reduction == Reduction::kAvg ||
      arithmetic.reduction == Reduction::kProd)
    return false;
  return arithmetic.reduction == Reduction::kSum ||
         (arithmetic.dtype != DType::kFloat32 && arithmetic.dtype != DType::kFloat64);
}

}  // namespace

Algorithm nccl_collective(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes,
                          Arithmetic arithmetic) {
  if (kind == kAllToAll) return all_to_all(cluster, group, bytes);
  const Candidates candidates(cluster, kind, group);
  Algorithm best =
      under_chosen_protocol(ring_protocols(cluster, kind, group), bytes,
                            [&](Protocol protocol, double size) { return candidates.ring(protocol, size); });
  const auto consider = [&](const Algorithm& algorithm) {
    if (algorithm.seconds() < best.seconds()) best = algorithm;
  };
  if (kind == kAllReduce && group.ranks > 2 && group.domains > 1) {
    consider(under_chosen_protocol(tree_protocols(cluster, group), bytes,
                                   [&](Protocol protocol, double size) { return candidates.tree(protocol, size); }));
  }
  const bool switch_reduces = cluster.nvlink.multicast && cluster.nvlink.mesh.empty() && group.per_domain > 2;
  const double most_ranks = cluster.library_costs->nvls_tree_ranks;
  const bool has_heads = group.domains == 1 || most_ranks == 0 || group.per_domain <= most_ranks;
  if (kind == kAllReduce && switch_reduces && has_heads && nvls_allows(arithmetic)) consider(candidates.nvls(bytes));
  const bool pat_allows = kind == kAllGather || (kind == kReduceScatter && arithmetic.reduction != Reduction::kAvg);
  if (pat_allows && group.per_domain == 1) consider(candidates.pat(bytes));
  return best;
}

Algorithm nccl_send(const Cluster& cluster, const Send& send) {
  const LibraryCosts& costs = *cluster.library_costs;
  // Its latency is that of the whole exchange, whose sends share the rank's link.
  const double efficiency = send.over_network ? costs.send_nic_efficiency : costs.send_efficiency;
  const double link_s = send.peers * send.bytes / efficiency / send.bandwidth;
  const double peer_s = send.over_network ? peer_seconds(cluster, send.bytes, send.members) : 0;
  Algorithm algorithm = send.over_network
                            ? sends(cluster, send.bytes, send.peers, send.peers, 0, std::max(link_s, peer_s))
                            : sends(cluster, send.bytes, send.peers, 0, link_s, 0);
  algorithm.stream_s = peer_s;
  return algorithm;
}

}  // namespace meshwright
