#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/cluster/cluster.h"
#include "sim/network/fabric.h"

namespace meshwright {

/// Out is away from the device: towards the switch, the host or the spine. For a disk it is writing.
enum class Way : std::uint8_t { kOut, kIn };

using Loads = std::vector<Demand::Load>;

/// Orders loads by link, and adds up those on the same one.
void merge_loads(Loads& loads);

/// Numbers the links that a job's ranks can use, and finds routes over them. Links are computed, not stored, so that
/// a large cluster costs no more to set up than a small one.
class Links {
 public:
  /// The cluster must outlive it. Throws InputError if the ranks do not fit or cannot reach each other.
  Links(const Cluster& cluster, Rank ranks);

  const Cluster& cluster() const { return *cluster_; }
  LinkId count() const { return first_.back(); }
  LinkKind kind(LinkId link) const;
  std::string name(LinkId link) const;
  double capacity(LinkId link) const;
  /// As built, which is what a library assumes when it chooses an algorithm.
  double nominal_capacity(LinkId link) const;

  bool has(LinkKind kind) const { return places(kind) > 0; }
  bool has_nvswitch() const { return has(LinkKind::kNvLink) && cluster_->nvlink.mesh.empty(); }
  /// Whether a GPU's PCIe link may hold back its NICs. Where it cannot, routes leave it out.
  bool pcie_limits_network() const { return pcie_limits_network_; }
  int ranks_on_node(int node) const;
  /// How many NVLinks join two ranks of a node directly; 0 unless the node is a mesh.
  int mesh_width(Rank from, Rank to) const;
  LinkId mesh_link(Rank from, Rank to) const;
  /// The leaf switch that a rank's NIC hangs off.
  int leaf_of(Rank rank) const;
  /// The link of a kind that serves a rank.
  LinkId at(LinkKind kind, Rank rank, Way way) const;

  /// Each appends the links of a route. `local` is for two ranks of one domain.
  void add_local_route(Rank from, Rank to, double bytes, Loads& loads) const;
  void add_network_route(Rank from, Rank to, double bytes, Loads& loads) const;
  void add_host_route(Rank rank, Way way, double bytes, Loads& loads) const;

 private:
  static constexpr int kKinds = 9;

  int places(LinkKind kind) const;
  int places_per_node(LinkKind kind) const;
  int place_of(LinkKind kind, Rank rank) const;
  LinkId link(LinkKind kind, int place, Way way) const;
  int rails() const;
  void degrade(const DegradedLink& degraded);
  bool add_mesh_route(Rank from, Rank to, double bytes, Loads& loads) const;

  const Cluster* cluster_;
  Rank ranks_;
  int nodes_;
  int used_per_node_;
  bool pcie_limits_network_;
  double mesh_link_bandwidth_ = 0;
  std::array<LinkId, kKinds + 1> first_{};  // of each kind; a place has two links, one each way
  std::unordered_map<LinkId, double> speeds_;
};

}  // namespace meshwright
