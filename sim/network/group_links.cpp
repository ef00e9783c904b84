#include "sim/network/group_links.h"

#include <algorithm>
#include <map>

namespace meshwright {

using enum LinkKind;

GroupLinks::GroupLinks(const Links& links, std::span<const Rank> members)
    : links_(&links), ranks_(members.begin(), members.end()) {
  const Cluster& cluster = links.cluster();
  if (!std::is_sorted(ranks_.begin(), ranks_.end())) std::sort(ranks_.begin(), ranks_.end());
  for (auto first = ranks_.begin(); first != ranks_.end();) {
    const int domain = cluster.domain_of(*first);
    const auto end = std::find_if(first, ranks_.end(), [&](Rank rank) { return cluster.domain_of(rank) != domain; });
    domains_.emplace_back(first, end);
    first = end;
  }
  shape_.ranks = static_cast<int>(ranks_.size());
  shape_.domains = static_cast<int>(domains_.size());
  int fewest_ports = shape_.ranks;
  for (const Domain domain : domains_) {
    shape_.per_domain = std::max(shape_.per_domain, static_cast<int>(domain.size()));
    fewest_ports = std::min(fewest_ports, ports(domain));
  }
  shape_.network_bandwidth = fewest_ports * cluster.port_bandwidth();
  // An algorithm must be chosen by the link that really limits it, or a faster NIC could win it for a slower one.
  if (shape_.domains > 1 && cluster.library == Library::kNccl && (links.pcie_limits_network() || links.has(kSpine))) {
    Loads crossing;
    add_network_ring(1, crossing);
    merge_loads(crossing);
    for (const Demand::Load& load : crossing)
      shape_.network_bandwidth = std::min(shape_.network_bandwidth, links.nominal_capacity(load.link) / load.bytes);
  }
  if (shape_.per_domain == 1) return;

  shape_.nvlink = links.has(kNvLink);
  if (links.has_nvswitch()) {
    shape_.local_bandwidth = cluster.nvlink.bandwidth;
    return;
  }
  Loads one_byte;
  add_local_rings(1, one_byte);
  merge_loads(one_byte);
  double seconds = 0;
  for (const Demand::Load& load : one_byte) {
    seconds = std::max(seconds, load.bytes / links.nominal_capacity(load.link));
    shape_.nvlink = shape_.nvlink && links.kind(load.link) == kNvLink;
  }
  shape_.local_bandwidth = 1 / seconds;
}

int GroupLinks::ports(Domain domain) const {
  int count = 0;
  LinkId last = -1;
  for (const Rank rank : domain) {
    const LinkId port = links_->at(kNic, rank, Way::kOut);
    count += port != std::exchange(last, port) ? 1 : 0;
  }
  return count;
}

int GroupLinks::pod_of(Rank rank) const {
  return links_->cluster().node_of(rank) / links_->cluster().network.nodes_per_leaf;
}

void GroupLinks::add_both_ways(LinkKind kind, Rank rank, double bytes, Loads& loads) const {
  const LinkId out = links_->at(kind, rank, Way::kOut);
  loads.push_back({out, bytes});
  loads.push_back({out + 1, bytes});
}

bool GroupLinks::mesh_joins(Domain domain) const {
  if (!links_->has(kNvLink)) return false;
  std::vector<Rank> reached = {domain.front()};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const Rank rank : domain) {
      const bool known = std::find(reached.begin(), reached.end(), rank) != reached.end();
      if (!known && links_->mesh_width(reached[next], rank) > 0) reached.push_back(rank);
    }
  }
  return reached.size() == domain.size();
}

void GroupLinks::add_local_ring(Domain domain, double bytes, Loads& loads) const {
  if (links_->has_nvswitch()) {
    for (const Rank rank : domain) add_both_ways(kNvLink, rank, bytes, loads);
  } else if (mesh_joins(domain)) {
    // Channels take different rings, until each rank's links to the others are all in use.
    for (const Rank from : domain) {
      int width = 0;
      for (const Rank to : domain) width += links_->mesh_width(from, to);
      for (const Rank to : domain)
        loads.push_back({links_->mesh_link(from, to), bytes * links_->mesh_width(from, to) / width});
    }
  } else {
    for (std::size_t i = 0; i < domain.size(); ++i) {
      links_->add_local_route(domain[i], domain[(i + 1) % domain.size()], bytes, loads);
    }
  }
}

void GroupLinks::add_local_rings(double bytes, Loads& loads) const {
  for (const Domain domain : domains_) {
    if (domain.size() > 1) add_local_ring(domain, bytes, loads);
  }
}

void GroupLinks::add_network_ring(double bytes, Loads& loads) const {
  if (domains_.size() < 2) return;
  const auto add_domain = [&](LinkKind kind, Domain domain) {
    const double each = bytes / ports(domain);
    LinkId last = -1;
    for (const Rank rank : domain) {
      const LinkId port = links_->at(kNic, rank, Way::kOut);
      if (port != std::exchange(last, port)) add_both_ways(kind, rank, each, loads);
    }
  };
  for (const Domain domain : domains_) {
    add_domain(kNic, domain);
    // Where a domain's own ring runs on PCIe, the hop to the NIC replaces one of its hops, and adds nothing there.
    const bool rings_on_pcie = domain.size() > 1 && !links_->has_nvswitch() && !mesh_joins(domain);
    if (!links_->pcie_limits_network() || rings_on_pcie) continue;
    for (const Rank rank : domain) add_both_ways(kPcie, rank, bytes / static_cast<double>(domain.size()), loads);
  }
  if (!links_->has(kSpine)) return;

  // The ring visits a pod's domains in turn, so it enters and leaves each pod once. It also climbs to the spine to
  // reach a domain whose ranks sit on other rails.
  for (std::size_t i = 0; i < domains_.size(); ++i) {
    const Domain next = domains_[(i + 1) % domains_.size()];
    if (links_->leaf_of(domains_[i].front()) != links_->leaf_of(next.front())) add_domain(kSpine, domains_[i]);
  }
}

void GroupLinks::add_all_pairs(double local_bytes, double network_bytes, Loads& loads) const {
  for (const Domain domain : domains_) {
    const auto others = static_cast<double>(domain.size() - 1);
    if (links_->has_nvswitch() || links_->has(kLoopback)) {
      if (others > 0) add_local_ring(domain, local_bytes * others, loads);
      continue;
    }
    for (const Rank from : domain) {
      for (const Rank to : domain) links_->add_local_route(from, to, local_bytes, loads);
    }
  }
  if (domains_.size() < 2) return;
  for (const Domain domain : domains_) {
    const auto outside = static_cast<double>(ranks_.size() - domain.size());
    for (const Rank rank : domain) {
      add_both_ways(kNic, rank, network_bytes * outside, loads);
      if (links_->pcie_limits_network()) add_both_ways(kPcie, rank, network_bytes * outside, loads);
    }
  }
  if (links_->has(kSpine)) add_spine_pairs(network_bytes, loads);
}

// A rank's traffic climbs to the spine unless the peer is in its domain or below its leaf. With PXN it changes rail
// first, and then any peer in its pod is below its leaf.
void GroupLinks::add_spine_pairs(double bytes, Loads& loads) const {
  const bool pxn = links_->cluster().network.pxn && links_->has_nvswitch();
  const auto zone = [&](Rank rank) { return pxn ? pod_of(rank) : links_->leaf_of(rank); };
  std::map<int, int> in_zone;
  for (const Rank rank : ranks_) ++in_zone[zone(rank)];
  for (const Domain domain : domains_) {
    std::map<int, int> in_both;
    for (const Rank rank : domain) ++in_both[zone(rank)];
    for (const Rank rank : domain) {
      const int near = static_cast<int>(domain.size()) + in_zone[zone(rank)] - in_both[zone(rank)];
      add_both_ways(kSpine, rank, bytes * (shape_.ranks - near), loads);
    }
  }
}

}  // namespace meshwright
