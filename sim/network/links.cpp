#include "sim/network/links.h"

#include <algorithm>
#include <numeric>

#include "model/base/field.h"
#include "model/base/rounding.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

using enum LinkKind;

bool any_degraded(const Cluster& cluster, LinkKind kind) {
  return std::any_of(cluster.degraded_links.begin(), cluster.degraded_links.end(),
                     [&](const DegradedLink& link) { return link.kind == kind; });
}

// A spine with full capacity cannot limit anything that the NICs below it let through.
bool spine_can_limit(const Cluster& cluster) {
  return cluster.network.oversubscription > 1 || any_degraded(cluster, kSpine);
}

// Without NVLink, traffic inside the node shares those links, so they count however fast they are.
bool pcie_can_limit(const Cluster& cluster) {
  return cluster.library == Library::kNccl && cluster.nic.count > 0 &&
         (cluster.pcie.bandwidth < cluster.port_bandwidth() || !cluster.pcie.peer_to_peer ||
          cluster.nvlink.bandwidth == 0 || any_degraded(cluster, kPcie));
}

}  // namespace

void merge_loads(Loads& loads) {
  const auto by_link = [](const Demand::Load& a, const Demand::Load& b) { return a.link < b.link; };
  if (!std::is_sorted(loads.begin(), loads.end(), by_link)) std::stable_sort(loads.begin(), loads.end(), by_link);
  std::size_t kept = 0;
  for (const Demand::Load& load : loads) {
    if (load.bytes <= 0) continue;
    if (kept > 0 && loads[kept - 1].link == load.link) {
      loads[kept - 1].bytes += load.bytes;
    } else {
      loads[kept++] = load;
    }
  }
  loads.resize(kept);
}

Links::Links(const Cluster& cluster, Rank ranks)
    : cluster_(&cluster),
      ranks_(std::max(ranks, 1)),
      nodes_(divide_up(ranks_, cluster.devices_per_node)),
      used_per_node_(std::min(ranks_, cluster.devices_per_node)),
      pcie_limits_network_(pcie_can_limit(cluster)) {
  if (cluster.nodes > 0 && nodes_ > cluster.nodes) {
    throw FieldError("", 0, "cluster.nodes",
                     fmt::format("too few devices: the job has {}, but {} has {} of {} each",
                                 format_count(ranks, "rank"), cluster.name, format_count(cluster.nodes, "node"),
                                 format_count(cluster.devices_per_node, "device")));
  }
  if (nodes_ > cluster.nvlink.nodes && cluster.nic.count == 0) {
    throw FieldError(
        "", 0, "cluster.nic.count",
        fmt::format("no route from node 0 to node {}: {} has no NICs", cluster.nvlink.nodes, cluster.name));
  }
  int most_links = 1;
  for (const auto& row : cluster.nvlink.mesh)
    most_links = std::max(most_links, std::accumulate(row.begin(), row.end(), 0));
  mesh_link_bandwidth_ = cluster.nvlink.bandwidth / most_links;

  for (int index = 0; index < kKinds; ++index) {
    const auto kind = static_cast<LinkKind>(index);
    int count = nodes_ * places_per_node(kind);
    if (kind == kFileSystem) count = cluster.disk.shared_bandwidth > 0 ? 1 : 0;
    if (kind == kSpine && spine_can_limit(cluster)) count = divide_up(nodes_, cluster.network.nodes_per_leaf) * rails();
    first_[index + 1] = first_[index] + 2 * count;
  }
  for (const DegradedLink& degraded : cluster.degraded_links) degrade(degraded);
}

int Links::rails() const {
  return cluster_->network.topology == Switches::Topology::kRail ? cluster_->ports_per_node() : 1;
}

int Links::places(LinkKind kind) const {
  return (first_[static_cast<int>(kind) + 1] - first_[static_cast<int>(kind)]) / 2;
}

int Links::places_per_node(LinkKind kind) const {
  const Pcie& pcie = cluster_->pcie;
  const bool on_cpus = cluster_->shared_cores > 0;
  switch (kind) {
    case kNvLink:
      if (cluster_->nvlink.bandwidth == 0 || on_cpus) return 0;
      return cluster_->nvlink.mesh.empty() ? used_per_node_ : used_per_node_ * used_per_node_;
    case kPcie:
      return used_per_node_;
    case kPcieSwitch:
      return pcie.devices_per_switch > 1 ? divide_up(used_per_node_, pcie.devices_per_switch) : 0;
    case kSocket:
      return pcie.devices_per_socket > 0 ? divide_up(used_per_node_, pcie.devices_per_socket) : 0;
    case kLoopback:
      return on_cpus ? 1 : 0;
    case kNic:
      return cluster_->ports_per_node();
    case kDisk:
      return 1;
    default:
      return 0;
  }
}

int Links::ranks_on_node(int node) const { return std::min(used_per_node_, ranks_ - node * used_per_node_); }

int Links::leaf_of(Rank rank) const {
  const int pod = cluster_->node_of(rank) / cluster_->network.nodes_per_leaf;
  return rails() > 1 ? pod * rails() + cluster_->port_of(rank) : pod;
}

int Links::place_of(LinkKind kind, Rank rank) const {
  if (kind == kNvLink || kind == kPcie) return rank;
  if (kind == kSpine) return leaf_of(rank);
  const int first = cluster_->node_of(rank) * places_per_node(kind);
  if (kind == kNic) return first + cluster_->port_of(rank);
  const int device = rank % cluster_->devices_per_node;
  if (kind == kPcieSwitch) return first + device / cluster_->pcie.devices_per_switch;
  return kind == kSocket ? first + device / cluster_->pcie.devices_per_socket : first;
}

LinkId Links::link(LinkKind kind, int place, Way way) const {
  return first_[static_cast<int>(kind)] + 2 * place + static_cast<int>(way);
}

LinkId Links::at(LinkKind kind, Rank rank, Way way) const { return link(kind, place_of(kind, rank), way); }

int Links::mesh_width(Rank from, Rank to) const {
  const auto& mesh = cluster_->nvlink.mesh;
  return mesh.empty() ? 0 : mesh[from % used_per_node_][to % used_per_node_];
}

LinkId Links::mesh_link(Rank from, Rank to) const {
  return link(kNvLink, from * used_per_node_ + to % used_per_node_, Way::kOut);
}

void Links::degrade(const DegradedLink& degraded) {
  const LinkKind kind = degraded.kind;
  if (degraded.node >= nodes_ || !has(kind)) return;
  const int count = kind == kSpine ? rails() : std::max(places_per_node(kind), 1);
  const int first =
      kind == kSpine ? degraded.node / cluster_->network.nodes_per_leaf * count : degraded.node * places_per_node(kind);
  const bool names_nic = (kind == kNic || kind == kSpine) && degraded.index >= 0;
  const int index = names_nic ? degraded.index * count / cluster_->nic.count : degraded.index;
  // One NIC of several in a port takes only its own part of the port's speed with it.
  const double part = names_nic && kind == kNic ? static_cast<double>(count) / cluster_->nic.count : 1;
  const bool in_mesh = kind == kNvLink && !has_nvswitch();
  for (int place = 0; place < count; ++place) {
    const bool hit = in_mesh ? place / used_per_node_ == index || place % used_per_node_ == index : place == index;
    if (index >= 0 && !hit) continue;
    for (const Way way : {Way::kOut, Way::kIn}) {
      speeds_.try_emplace(link(kind, first + place, way), 1).first->second *= 1 - part * (1 - degraded.speed);
    }
  }
}

LinkKind Links::kind(LinkId link) const {
  return static_cast<LinkKind>(std::upper_bound(first_.begin(), first_.end(), link) - first_.begin() - 1);
}

double Links::nominal_capacity(LinkId link) const {
  const Cluster& cluster = *cluster_;
  const LinkKind of = kind(link);
  switch (of) {
    case kNvLink:
      if (has_nvswitch()) return cluster.nvlink.bandwidth;
      return mesh_link_bandwidth_ * std::max(1, mesh_width(link / 2 / used_per_node_, link / 2));
    case kPcie:
    case kPcieSwitch:
      return cluster.pcie.bandwidth;
    case kSocket:
      return cluster.pcie.socket_bandwidth;
    case kLoopback:
      return cluster.loopback_bandwidth;
    case kNic:
      return cluster.port_bandwidth();
    case kSpine:
      return cluster.nic.bandwidth * cluster.nic.count / rails() * cluster.network.nodes_per_leaf /
             cluster.network.oversubscription;
    case kDisk:
      return link % 2 == 0 ? cluster.disk.write_bandwidth : cluster.disk.read_bandwidth;
    default:
      return cluster.disk.shared_bandwidth;
  }
}

double Links::capacity(LinkId link) const {
  const auto degraded = speeds_.find(link);
  return nominal_capacity(link) * (degraded != speeds_.end() ? degraded->second : 1);
}

std::string Links::name(LinkId link) const {
  const LinkKind of = kind(link);
  const int place = (link - first_[static_cast<int>(of)]) / 2;
  const bool out = link % 2 == 0;
  const char* way = out ? "out" : "in";
  if (of == kFileSystem) return out ? "file system write" : "file system read";
  if (of == kSpine) {
    const std::string rail = rails() > 1 ? fmt::format(" of rail {}", place % rails()) : "";
    return fmt::format("leaf {}{} {} the spine", place / rails(), rail, out ? "to" : "from");
  }
  const int node = place / places_per_node(of);
  const int index = place % places_per_node(of);
  switch (of) {
    case kNvLink:
      if (has_nvswitch()) return fmt::format("node {} GPU {} NVLink {}", node, index, way);
      return fmt::format("node {} NVLink from GPU {} to GPU {}", node, index / used_per_node_, index % used_per_node_);
    case kPcie:
      return fmt::format("node {} GPU {} PCIe {}", node, index, way);
    case kPcieSwitch:
      return fmt::format("node {} PCIe switch {} {}", node, index, way);
    case kSocket:
      return fmt::format("node {} socket {} {}", node, index, way);
    case kLoopback:
      return fmt::format("node {} loopback", node);
    case kNic: {
      const int first = divide_up(index * cluster_->nic.count, places_per_node(of));
      const int last = divide_up((index + 1) * cluster_->nic.count, places_per_node(of)) - 1;
      return first == last ? fmt::format("node {} NIC {} {}", node, first, way)
                           : fmt::format("node {} NICs {}-{} {}", node, first, last, way);
    }
    default:
      return fmt::format("node {} disk {}", node, out ? "write" : "read");
  }
}

// Directly, or through the one device between them that has the widest links, as NCCL does.
bool Links::add_mesh_route(Rank from, Rank to, double bytes, Loads& loads) const {
  if (mesh_width(from, to) > 0) {
    loads.push_back({mesh_link(from, to), bytes});
    return true;
  }
  const int node = cluster_->node_of(from);
  Rank best = from;
  const auto width = [&](Rank via) { return std::min(mesh_width(from, via), mesh_width(via, to)); };
  for (int step = 1; step < ranks_on_node(node); ++step) {
    const Rank via = node * used_per_node_ + (from % used_per_node_ + step) % ranks_on_node(node);
    if (width(via) > width(best)) best = via;
  }
  if (best == from) return false;
  loads.insert(loads.end(), {{mesh_link(from, best), bytes}, {mesh_link(best, to), bytes}});
  return true;
}

void Links::add_local_route(Rank from, Rank to, double bytes, Loads& loads) const {
  if (from == to) return;
  const auto cross = [&](LinkKind kind) {
    if (!has(kind) || place_of(kind, from) == place_of(kind, to)) return;
    loads.insert(loads.end(), {{at(kind, from, Way::kOut), bytes}, {at(kind, to, Way::kIn), bytes}});
  };
  if (has(kLoopback)) {
    loads.push_back({at(kLoopback, from, Way::kOut), bytes});
  } else if (has_nvswitch()) {
    cross(kNvLink);
  } else if (has(kNvLink) && add_mesh_route(from, to, bytes, loads)) {
    return;
  } else if (cluster_->pcie.peer_to_peer) {
    for (const LinkKind kind : {kPcie, kPcieSwitch, kSocket}) cross(kind);
  } else {
    // Through host memory, so even neighbours under one switch share its link up.
    add_host_route(from, Way::kOut, bytes / cluster_->pcie.efficiency, loads);
    add_host_route(to, Way::kIn, bytes / cluster_->pcie.efficiency, loads);
    cross(kSocket);
  }
}

void Links::add_network_route(Rank from, Rank to, double bytes, Loads& loads) const {
  loads.insert(loads.end(), {{at(kNic, from, Way::kOut), bytes}, {at(kNic, to, Way::kIn), bytes}});
  if (pcie_limits_network_)
    loads.insert(loads.end(), {{at(kPcie, from, Way::kOut), bytes}, {at(kPcie, to, Way::kIn), bytes}});
  if (has(kSpine) && leaf_of(from) != leaf_of(to)) {
    loads.insert(loads.end(), {{at(kSpine, from, Way::kOut), bytes}, {at(kSpine, to, Way::kIn), bytes}});
  }
}

void Links::add_host_route(Rank rank, Way way, double bytes, Loads& loads) const {
  loads.push_back({at(kPcie, rank, way), bytes});
  if (has(kPcieSwitch)) loads.push_back({at(kPcieSwitch, rank, way), bytes});
}

}  // namespace meshwright
