#pragma once

#include <string_view>

#include "model/cluster/cluster.h"
#include "model/plan/op.h"
#include "sim/network/group_links.h"

namespace meshwright {

/// How a library carries out one communication. Bytes count the time that they hold a link, so a protocol's
/// overhead is in them.
struct Algorithm {
  std::string_view name;
  double latency_s = 0;
  double stream_s = 0;  // after the latency, on free links
  /// For a ring or tree: what each rank passes on inside its domain, and what each domain sends over the network.
  /// For a pairwise collective or a send: what goes to one peer in either place.
  double local_bytes = 0;
  double network_bytes = 0;
  bool pairwise = false;  // a collective in which every rank sends to every other

  double seconds() const { return latency_s + stream_s; }
};

/// One send of an exchange.
struct Send {
  double bytes = 0;
  int peers = 1;
  int members = 2;  // of the communicator
  bool over_network = false;
  double bandwidth = 0;  // of its route
};

/// NCCL: the fastest of the algorithms and protocols that the group allows.
Algorithm nccl_collective(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes,
                          Arithmetic arithmetic);
Algorithm nccl_send(const Cluster& cluster, const Send& send);

/// The CPU back end's messages over Gloo, or with no library, rings on the bare links.
Algorithm plain_collective(const Cluster& cluster, CollectiveKind kind, const GroupShape& group, double bytes);
Algorithm plain_send(const Cluster& cluster, const Send& send);

/// A bandwidth of 0 stands for no limit.
inline double seconds_at(double bytes, double bandwidth) { return bandwidth > 0 ? bytes / bandwidth : 0; }

inline bool is_rooted(CollectiveKind kind) {
  return kind == CollectiveKind::kBroadcast || kind == CollectiveKind::kReduce;
}

}  // namespace meshwright
