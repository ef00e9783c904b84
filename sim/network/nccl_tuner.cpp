#include "sim/network/nccl_tuner.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/cluster/library.h"
#include "model/collective/bandwidth.h"

namespace meshwright {
namespace {

using PerProtocol = std::array<double, 3>;

constexpr double kNever = std::numeric_limits<double>::infinity();

// From NCCL 2.28's src/graph/tuning.cc and topo.h. Latencies are microseconds under LL, LL128 and Simple.
constexpr PerProtocol kRingBase = {6.6, 14, 8.4};
constexpr PerProtocol kRingNvLinkHop = {0.6, 1.9, 3.4};
constexpr PerProtocol kRingPcieHop = {1.0, 2.5, 5.7};
constexpr PerProtocol kRingNetworkHop = {2.7, 4.0, 14};
constexpr PerProtocol kTreeBase = {6.8, 14, 8.4};
constexpr PerProtocol kTreeNvLinkHop = {0.6, 1.25, 4.0};
constexpr PerProtocol kTreePcieHop = {1.0, 1.9, 4.0};
constexpr PerProtocol kTreeNetworkHop = {5.0, 8.5, 14};
constexpr double kCountedLocalShare = 0.8;  // a 25 GB/s NVLink counts as 20
constexpr double kLl128NicShare = 0.734;    // one channel a NIC, capped at 36.7 of its 50 GB/s
constexpr double kManyNodeLlBandwidth = 20e9;
constexpr double kTreeCorrection = 0.6;  // of a tree's bandwidth, at the sizes where its protocol changes

constexpr double kCountedPcie = 24e9;  // a gen 4 x16 link

// The choice is made for the generation's usual links, so that it does not turn on their speeds: a faster link could
// otherwise tip it to a slower protocol. Constants that do not name those links leave the cluster's own.
double network_bandwidth(const LibraryCosts& costs, const GroupShape& group) {
  if (group.domains == 1) return kNever;
  return costs.tuner_nic > 0 ? costs.tuner_nic * group.per_domain : group.network_bandwidth;
}

double bus_bandwidth(const LibraryCosts& costs, const GroupShape& group) {
  const double usual = group.nvlink ? costs.tuner_nvlink : kCountedPcie;
  const double local = costs.tuner_nvlink > 0 ? usual : kCountedLocalShare * group.local_bandwidth;
  return std::min(group.per_domain > 1 ? local : kNever, network_bandwidth(costs, group));
}

double ll_bandwidth(const Cluster& cluster, const GroupShape& group, double uncapped) {
  const LibraryCosts& costs = *cluster.library_costs;
  const double cap = group.domains == 1 ? costs.tuner_ll : costs.tuner_network_ll;
  return std::min({uncapped, cap > 0 ? cap : kNever, group.domains > 2 ? kManyNodeLlBandwidth : kNever});
}

// Each estimate is a latency plus bytes over a bandwidth, and the least wins.
ProtocolLimits limits_of(const PerProtocol& latency_us, const PerProtocol& bandwidth, const GroupShape& group) {
  const auto crossing = [&](int from, int to) {
    if (bandwidth[to] <= bandwidth[from]) return kNever;
    return std::max(0.0, (latency_us[to] - latency_us[from]) * 1e-6 / (1 / bandwidth[from] - 1 / bandwidth[to]));
  };
  const bool has_ll128 = group.nvlink || group.per_domain == 1;
  if (!has_ll128 || crossing(0, 2) <= crossing(0, 1)) return {crossing(0, 2), crossing(0, 2), kNever};
  return {crossing(0, 1), crossing(1, 2), kNever};
}

}  // namespace

ProtocolLimits ring_protocols(const Cluster& cluster, CollectiveKind kind, const GroupShape& group) {
  const int laps = kind == CollectiveKind::kAllReduce ? 2 : 1;
  PerProtocol latency_us{};
  for (int protocol = 0; protocol < 3; ++protocol) {
    double hop = (group.nvlink ? kRingNvLinkHop : kRingPcieHop)[protocol];
    if (group.domains > 1) hop = std::max(hop, cluster.library_costs->tuner_hop_s * 1e6 * (protocol == 2 ? 3 : 1));
    const double network_hop = (group.per_domain == 1 ? kTreeNetworkHop : kRingNetworkHop)[protocol];
    latency_us[protocol] =
        kRingBase[protocol] + laps * ((group.ranks - group.domains) * hop + (group.domains - 1) * network_hop);
  }
  if (laps == 2 && group.domains > 1) latency_us[2] *= 1.4;
  const LibraryCosts& costs = *cluster.library_costs;
  const double bus = bus_bandwidth(costs, group);
  const double share =
      costs.tuner_ll128 > 0 && costs.tuner_nic > 0 ? costs.tuner_ll128 / costs.tuner_nic : kLl128NicShare;
  const double ll128 = std::min(0.92 * bus, share * network_bandwidth(costs, group));
  const double passes = bus_factor(kind, group.ranks);
  return limits_of(latency_us, {ll_bandwidth(cluster, group, bus / 2) / passes, ll128 / passes, bus / passes}, group);
}

ProtocolLimits tree_protocols(const Cluster& cluster, const GroupShape& group) {
  PerProtocol latency_us{};
  for (int protocol = 0; protocol < 3; ++protocol) {
    const double chain = (group.per_domain - 1) * (group.nvlink ? kTreeNvLinkHop : kTreePcieHop)[protocol];
    latency_us[protocol] = kTreeBase[protocol] + 2 * (chain + std::log2(group.domains) * kTreeNetworkHop[protocol]);
  }
  const double bus = 0.92 * bus_bandwidth(*cluster.library_costs, group);
  const double share = kTreeCorrection / 2;
  return limits_of(latency_us,
                   {share * ll_bandwidth(cluster, group, bus / 3.8), share * bus * kLl128Payload, share * bus}, group);
}

}  // namespace meshwright
