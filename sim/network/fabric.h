#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/cluster/cluster.h"
#include "model/plan/op.h"

namespace meshwright {

using LinkId = std::int32_t;

/// What one communication asks of the links. After its latency it is a single flow, which puts each load's bytes
/// through that load's link, all in step, and takes no less than `floor_s` however free the links are.
struct Demand {
  struct Load {
    LinkId link = 0;
    double bytes = 0;
  };

  double latency_s = 0;
  double floor_s = 0;
  std::vector<Load> loads;  // a link appears once
  /// Under contention, flows get max-min fair rates of these bytes. No load exceeds it for a plain transfer.
  double fair_bytes = 0;
  std::string_view algorithm;  // such as "ring LL128"; static text
};

/// What a collective computes, which limits the algorithms that may carry it.
struct Arithmetic {
  DType dtype = DType::kFloat32;
  Reduction reduction = Reduction::kSum;

  auto operator<=>(const Arithmetic&) const = default;
};

/// The links of a cluster cut to a job's ranks, one for each direction, and what communication costs on them.
class Fabric {
 public:
  /// Throws InputError if the cluster has too few devices. `segment_nodes` is as in RuntimeProfile.
  Fabric(const Cluster& cluster, Rank ranks, int segment_nodes = 0);
  ~Fabric();

  LinkId links() const;
  double capacity(LinkId link) const;  // bytes a second
  /// The bytes that it lets through at once after a rest; 0 unless it is shaped.
  double burst(LinkId link) const;
  /// "nvlink", "nic", "spine", ...; static text.
  std::string_view link_kind(LinkId link) const;
  /// "node 3 NIC 2 out"
  std::string link_name(LinkId link) const;
  /// What this rank's kernel times are multiplied by.
  double slowdown(Rank rank) const;

  /// Bytes along the route, with none of the communication library's costs.
  Demand raw_transfer(Rank from, Rank to, std::int64_t bytes) const;
  /// One send of an exchange in which the sender has `peers` peers, in a group of `members`.
  Demand transfer(Rank from, Rank to, std::int64_t bytes, int peers, int members = 2) const;
  /// `bytes` is the whole buffer, and `root` a position in `members`.
  Demand collective(CollectiveKind kind, std::span<const Rank> members, std::int64_t bytes, int root,
                    double network_slowdown = 1, Arithmetic arithmetic = {}) const;
  Demand host_copy(Rank rank, bool to_device, std::int64_t bytes) const;
  Demand disk(Rank rank, bool write, std::int64_t bytes, std::int64_t ranges) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace meshwright
