#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/network/links.h"

namespace meshwright {

/// What a library sees of a group when it chooses an algorithm.
struct GroupShape {
  int ranks = 1;
  int domains = 1;
  int per_domain = 1;            // the most ranks in any
  double local_bandwidth = 0;    // of a ring inside a domain; 0 if none holds two ranks
  double network_bandwidth = 0;  // out of the domain that has the least
  bool nvlink = false;           // the rings inside domains run on NVLink alone
};

/// Spreads a group's traffic over the links. A library runs many channels, each entering a domain at another rank,
/// so the loads are their average: equal for ranks in equal places.
class GroupLinks {
 public:
  GroupLinks(const Links& links, std::span<const Rank> members);

  const GroupShape& shape() const { return shape_; }

  /// Each rank passes `bytes` to the next in its domain.
  void add_local_rings(double bytes, Loads& loads) const;
  /// Each domain sends and receives `bytes`, shared among its ranks' NICs.
  void add_network_ring(double bytes, Loads& loads) const;
  /// Each rank sends every other `local_bytes` or `network_bytes`, by where that one is.
  void add_all_pairs(double local_bytes, double network_bytes, Loads& loads) const;

 private:
  using Domain = std::span<const Rank>;

  bool mesh_joins(Domain domain) const;
  void add_local_ring(Domain domain, double bytes, Loads& loads) const;
  void add_both_ways(LinkKind kind, Rank rank, double bytes, Loads& loads) const;
  int ports(Domain domain) const;
  int pod_of(Rank rank) const;
  void add_spine_pairs(double bytes, Loads& loads) const;

  const Links* links_;
  std::vector<Rank> ranks_;  // ascending
  std::vector<Domain> domains_;
  GroupShape shape_;
};

}  // namespace meshwright
