#include "sim/network/fabric.h"

#include <algorithm>
#include <tuple>

#include "sim/network/algorithm.h"
#include "sim/network/group_links.h"
#include "sim/network/links.h"

namespace meshwright {

struct Fabric::State {
  State(Cluster of, Rank ranks) : cluster(std::move(of)), links(cluster, ranks) {}

  bool over_network(Rank from, Rank to) const { return cluster.domain_of(from) != cluster.domain_of(to); }

  // With PXN, data first moves over NVLink to the sender's neighbour on the receiver's rail.
  Rank relay(Rank from, Rank to) const {
    if (cluster.library != Library::kNccl || !cluster.network.pxn || !links.has_nvswitch()) return from;
    const int node = cluster.node_of(from);
    const int device = to % cluster.devices_per_node;
    const bool needed = cluster.port_of(from) != cluster.port_of(to) && device < links.ranks_on_node(node);
    return needed ? node * cluster.devices_per_node + device : from;
  }

  // A rank that talks to itself, or a group of one, only copies.
  Demand own_copy(std::int64_t bytes) const {
    const Device& device = cluster.device;
    return {.latency_s = device.kernel_s,
            .floor_s = 2 * static_cast<double>(bytes) / (device.memory_bandwidth * device.memory_efficiency),
            .fair_bytes = static_cast<double>(bytes),
            .algorithm = "copy"};
  }

  Cluster cluster;
  Links links;
};

Fabric::Fabric(const Cluster& cluster, Rank ranks, int segment_nodes)
    : state_(std::make_unique<State>(in_segments(cluster, segment_nodes), ranks)) {}
Fabric::~Fabric() = default;

LinkId Fabric::links() const { return state_->links.count(); }
double Fabric::capacity(LinkId link) const { return state_->links.capacity(link); }
double Fabric::burst(LinkId link) const {
  const LinkKind kind = state_->links.kind(link);
  return kind == LinkKind::kNic || kind == LinkKind::kSpine ? state_->cluster.nic.burst_bytes : 0;
}
std::string_view Fabric::link_kind(LinkId link) const { return name_of(state_->links.kind(link)); }
std::string Fabric::link_name(LinkId link) const { return state_->links.name(link); }

double Fabric::slowdown(Rank rank) const {
  const Cluster& cluster = state_->cluster;
  double factor = 1;
  if (cluster.shared_cores > 0) {
    factor =
        std::max(1.0, static_cast<double>(state_->links.ranks_on_node(cluster.node_of(rank))) / cluster.shared_cores);
  }
  for (const SlowDevice& slow : cluster.slow_devices) factor *= slow.rank == rank ? slow.slowdown : 1;
  return factor;
}

Demand Fabric::raw_transfer(Rank from, Rank to, std::int64_t bytes) const {
  Demand demand{.fair_bytes = static_cast<double>(bytes), .algorithm = "raw"};
  if (state_->over_network(from, to)) {
    demand.latency_s = state_->cluster.nic.latency_s;
    state_->links.add_network_route(from, to, demand.fair_bytes, demand.loads);
  } else {
    state_->links.add_local_route(from, to, demand.fair_bytes, demand.loads);
  }
  return demand;
}

Demand Fabric::transfer(Rank from, Rank to, std::int64_t bytes, int peers, int members) const {
  if (from == to) return state_->own_copy(bytes);
  const Cluster& cluster = state_->cluster;
  const Links& links = state_->links;
  Send send{static_cast<double>(bytes), std::max(peers, 1), members, state_->over_network(from, to),
            cluster.port_bandwidth()};
  Demand demand;
  if (send.over_network) {
    if (links.pcie_limits_network()) send.bandwidth = std::min(send.bandwidth, cluster.pcie.bandwidth);
    const Rank relay = state_->relay(from, to);
    links.add_local_route(from, relay, 1, demand.loads);
    links.add_network_route(relay, to, 1, demand.loads);
  } else {
    links.add_local_route(from, to, 1, demand.loads);
    send.bandwidth = links.nominal_capacity(demand.loads.front().link) / demand.loads.front().bytes;
  }
  const Algorithm algorithm = cluster.library == Library::kNccl ? nccl_send(cluster, send) : plain_send(cluster, send);
  demand.latency_s = algorithm.latency_s;
  demand.floor_s = algorithm.stream_s;
  demand.fair_bytes = send.over_network ? algorithm.network_bytes : algorithm.local_bytes;
  demand.algorithm = algorithm.name;
  for (Demand::Load& load : demand.loads) load.bytes *= demand.fair_bytes;
  return demand;
}

// Every link of a ring or chain is loaded alike, wherever its root is.
Demand Fabric::collective(CollectiveKind kind, std::span<const Rank> members, std::int64_t bytes, int /*root*/,
                          double network_slowdown, Arithmetic arithmetic) const {
  if (members.size() < 2) return state_->own_copy(bytes);
  const Cluster& cluster = state_->cluster;
  const GroupLinks group(state_->links, members);
  const auto size = static_cast<double>(bytes);
  const Algorithm algorithm = cluster.library == Library::kNccl
                                  ? nccl_collective(cluster, kind, group.shape(), size, arithmetic)
                                  : plain_collective(cluster, kind, group.shape(), size);
  Demand demand{.latency_s = algorithm.latency_s, .floor_s = algorithm.stream_s, .algorithm = algorithm.name};
  demand.loads.reserve(4 * members.size());
  const double network_bytes = algorithm.network_bytes * network_slowdown;
  if (algorithm.pairwise) {
    group.add_all_pairs(algorithm.local_bytes, network_bytes, demand.loads);
  } else {
    group.add_local_rings(algorithm.local_bytes, demand.loads);
    group.add_network_ring(network_bytes, demand.loads);
  }
  merge_loads(demand.loads);
  // It competes as one transfer on the link that limits it.
  double longest_s = 0;
  for (const Demand::Load& load : demand.loads) {
    const double seconds = load.bytes / state_->links.nominal_capacity(load.link);
    if (seconds > longest_s) std::tie(longest_s, demand.fair_bytes) = std::pair(seconds, load.bytes);
  }
  return demand;
}

Demand Fabric::host_copy(Rank rank, bool to_device, std::int64_t bytes) const {
  const Cluster& cluster = state_->cluster;
  if (cluster.shared_cores > 0) return state_->own_copy(bytes);
  Demand demand{.latency_s = cluster.pcie.latency_s,
                .fair_bytes = static_cast<double>(bytes) / cluster.pcie.efficiency,
                .algorithm = "host copy"};
  state_->links.add_host_route(rank, to_device ? Way::kIn : Way::kOut, demand.fair_bytes, demand.loads);
  return demand;
}

Demand Fabric::disk(Rank rank, bool write, std::int64_t bytes, std::int64_t ranges) const {
  Demand demand{.latency_s = state_->cluster.disk.latency_s * static_cast<double>(ranges),
                .fair_bytes = static_cast<double>(bytes),
                .algorithm = write ? "write" : "read"};
  for (const LinkKind kind : {LinkKind::kDisk, LinkKind::kFileSystem}) {
    if (!state_->links.has(kind)) continue;
    demand.loads.push_back({state_->links.at(kind, rank, write ? Way::kOut : Way::kIn), demand.fair_bytes});
  }
  return demand;
}

}  // namespace meshwright
