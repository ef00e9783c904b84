#include <algorithm>
#include <cmath>

#include "model/cluster/library.h"
#include "model/collective/bandwidth.h"
#include "sim/network/algorithm.h"

namespace meshwright {
namespace {

using enum CollectiveKind;

// As in exec/cpu/communicator.cpp.
constexpr double kSliceBytes = 1 << 20;
constexpr double kLargePartBytes = 64 << 10;

double hop_seconds(const Cluster& cluster, bool over_network) {
  const LibraryCosts& costs = *cluster.library_costs;
  return over_network ? costs.network_hop_s + cluster.nic.latency_s : costs.hop_s;
}

// A rank's messages go through one thread, one after another.
double peers_seconds(const Cluster& cluster, const GroupShape& group) {
  return group.domains > 1 ? (group.ranks - 2) * cluster.library_costs->network_peer_s : 0;
}

// A message's fixed cost in CPU time takes from the same capacity as its bytes.
double message_bytes(const Cluster& cluster) {
  return cluster.library_costs->message_cpu_s * cluster.loopback_bandwidth;
}

// Slices follow each other down a chain, which is full once the first has reached its end.
Algorithm chain(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes) {
  const LibraryCosts& costs = *cluster.library_costs;
  const int crossings = group.domains - 1;
  const double slice = cluster.library == Library::kGloo ? std::min(bytes, kSliceBytes) : 0;
  const double fill_s = crossings > 1 ? (crossings - 1) * slice / costs.nic_efficiency / group.network_bandwidth : 0;
  const double hops_s = crossings * hop_seconds(cluster, true) + (group.ranks - 1 - crossings) * costs.hop_s;
  double local = bytes / (kind == kReduce ? costs.efficiency : 1) + message_bytes(cluster);
  // A host's ranks share one loopback, and the chain has one hop fewer than it has ranks there.
  if (cluster.shared_cores > 0) local *= 1 - 1.0 / group.per_domain;
  return {"chain", costs.call_s + hops_s + fill_s + seconds_at(bytes, costs.copy_bandwidth), 0, local,
          bytes / costs.nic_efficiency};
}

// Each rank sends a part straight to every other. An all-reduce does so twice: terms, then results.
Algorithm pairwise(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes) {
  const LibraryCosts& costs = *cluster.library_costs;
  const int rounds = kind == kAllReduce ? 2 : 1;
  const double part = bytes / group.ranks;
  // An all-to-all's rounds overlap, so two flows share a link.
  const double crowded = kind == kAllToAll && group.ranks > 2 ? 1 + costs.crowding : 1;
  const bool reduces = kind == kAllReduce || kind == kReduceScatter;
  return {
      .name = "pairwise",
      .latency_s = costs.call_s + rounds * (hop_seconds(cluster, group.domains > 1) + peers_seconds(cluster, group)) +
                   seconds_at(part, costs.copy_bandwidth),
      .local_bytes = part / (reduces ? costs.efficiency : 1) + (rounds - 1) * part + rounds * message_bytes(cluster),
      .network_bytes = rounds * part * crowded / costs.nic_efficiency,
      .pairwise = true};
}

}  // namespace

Algorithm plain_collective(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes) {
  if (is_rooted(kind)) return chain(cluster, kind, group, bytes);
  const bool small_or_local = group.domains == 1 || group.ranks == 2 || bytes / group.ranks < kLargePartBytes;
  if (kind == kAllToAll || (cluster.library == Library::kGloo && small_or_local))
    return pairwise(cluster, kind, group, bytes);
  const LibraryCosts& costs = *cluster.library_costs;
  const double steps = (kind == kAllReduce ? 2 : 1) * (group.ranks - 1);
  const double passed = bytes * bus_factor(kind, group.ranks);
  const double hop_s = hop_seconds(cluster, group.domains > 1);
  if (cluster.library != Library::kGloo) return {"ring", steps * hop_s, 0, passed, passed};
  // Parts go in pieces, so the steps' latencies pass while the links are busy.
  return {"ring", costs.call_s + hop_s + peers_seconds(cluster, group), steps * hop_s, passed,
          passed / costs.nic_efficiency};
}

Algorithm plain_send(const Cluster& cluster, const Send& send) {
  const LibraryCosts& costs = *cluster.library_costs;
  // TCP flows that share a link finish unevenly, and their acknowledgements queue behind data.
  const double crowded = 1 + costs.crowding * std::log2(send.peers);
  return {"send", costs.call_s + hop_seconds(cluster, send.over_network), 0, send.bytes + message_bytes(cluster),
          send.bytes * crowded / costs.nic_efficiency};
}

}  // namespace meshwright
