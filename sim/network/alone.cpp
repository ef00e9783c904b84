#include "sim/network/alone.h"

#include <algorithm>
#include <numeric>

#include "sim/network/links.h"

namespace meshwright {
namespace {

// All the sends as one demand, timed by the slowest.
Demand ring_shift(const Fabric& fabric, Rank ranks, std::int64_t bytes) {
  Demand all;
  double longest_s = -1;
  for (Rank rank = 0; rank < ranks; ++rank) {
    const Demand one = fabric.transfer(rank, (rank + 1) % ranks, bytes, 1, ranks);
    all.loads.insert(all.loads.end(), one.loads.begin(), one.loads.end());
    double stream_s = one.floor_s;
    for (const Demand::Load& load : one.loads) stream_s = std::max(stream_s, load.bytes / fabric.capacity(load.link));
    if (one.latency_s + stream_s <= longest_s) continue;
    longest_s = one.latency_s + stream_s;
    all.latency_s = one.latency_s;
    all.floor_s = one.floor_s;
    all.algorithm = one.algorithm;
  }
  merge_loads(all.loads);
  return all;
}

Demand demand_of(const Fabric& fabric, CollectiveOp op, Rank ranks, std::int64_t bytes, Arithmetic arithmetic) {
  if (op == CollectiveOp::kSendRecv) return ring_shift(fabric, ranks, bytes);
  std::vector<Rank> members(ranks);
  std::iota(members.begin(), members.end(), 0);
  return fabric.collective(static_cast<CollectiveKind>(op), members, bytes, 0, 1, arithmetic);
}

}  // namespace

Alone run_alone(const Fabric& fabric, CollectiveOp op, Rank ranks, std::int64_t bytes, Arithmetic arithmetic) {
  return run_alone(fabric, demand_of(fabric, op, ranks, bytes, arithmetic));
}

Alone run_alone(const Fabric& fabric, const Demand& demand) {
  Alone alone{.latency_s = demand.latency_s, .algorithm = demand.algorithm};
  for (const Demand::Load& load : demand.loads) {
    const double seconds = load.bytes / fabric.capacity(load.link);
    if (seconds <= alone.busiest_s) continue;
    alone.busiest = load.link;
    alone.busiest_s = seconds;
  }
  alone.stream_s = std::max(demand.floor_s, alone.busiest_s);
  return alone;
}

}  // namespace meshwright
