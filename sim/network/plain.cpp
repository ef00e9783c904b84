#include "model/cluster/library.h"
#include "model/collective/bandwidth.h"
#include "sim/network/algorithm.h"

namespace meshwright {
namespace {

double hop_seconds(const Cluster& cluster, bool over_network) {
  const LibraryCosts& costs = *cluster.library_costs;
  return over_network ? costs.network_hop_s + cluster.nic.latency_s : costs.hop_s;
}

// A message's fixed cost in CPU time takes from the same capacity as its bytes.
double message_bytes(const Cluster& cluster) {
  return cluster.library_costs->message_cpu_s * cluster.loopback_bandwidth;
}

}  // namespace

Algorithm plain_collective(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes) {
  using enum CollectiveKind;
  const LibraryCosts& costs = *cluster.library_costs;
  const double hop_s = hop_seconds(cluster, group.domains > 1);
  const double part = bytes / group.ranks;
  const double start_s = costs.call_s + seconds_at(kind == kAllReduce ? bytes : part, costs.copy_bandwidth);
  if (kind == kAllToAll) {
    return {"pairwise", start_s + hop_s, 0, part + message_bytes(cluster), part / costs.nic_efficiency};
  }
  const double steps = (kind == kAllReduce ? 2 : 1) * (group.ranks - 1);
  const double passed = bytes * bus_factor(kind, group.ranks);
  const bool reduces = kind == kAllReduce || kind == kReduceScatter || kind == kReduce;
  double local = passed / (reduces ? costs.efficiency : 1) + (is_rooted(kind) ? 1 : steps) * message_bytes(cluster);
  // One hop of each domain's ring goes over the network instead, and a chain leaves its last hop out.
  if (group.domains > 1 || (is_rooted(kind) && cluster.shared_cores > 0)) local *= 1 - 1.0 / group.per_domain;
  return {"ring", start_s + steps * hop_s, 0, local, passed / costs.nic_efficiency};
}

Algorithm plain_send(const Cluster& cluster, const Send& send) {
  const LibraryCosts& costs = *cluster.library_costs;
  return {"send", costs.call_s + hop_seconds(cluster, send.over_network), 0, send.bytes + message_bytes(cluster),
          send.bytes / costs.nic_efficiency};
}

}  // namespace meshwright
