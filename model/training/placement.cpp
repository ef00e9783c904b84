#include "model/training/placement.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "model/cluster/cluster.h"

namespace meshwright::training {
namespace {

/// Every list of a process group lies within one aligned run of `ranks` ranks.
struct Span {
  std::string_view group;
  std::int64_t ranks = 1;

  bool stays_within(std::int64_t domain, std::int64_t world) const { return world <= domain || domain % ranks == 0; }
};

/// In the order of how much their traffic needs NVLink.
std::array<Span, 5> spans_of(const Parallelism& parallel) {
  const std::array<std::int64_t, 4> sizes = {parallel.tp, parallel.cp, parallel.dp, parallel.pp};
  std::array<std::int64_t, 4> spans{};
  std::int64_t inner = 1;
  for (const Axis axis : parallel.order) {
    const auto index = static_cast<std::size_t>(axis);
    inner *= sizes[index];
    spans[index] = sizes[index] > 1 ? inner : 1;
  }
  const std::int64_t stage = std::max({spans[0], spans[1], spans[2]});
  // Expert and shard groups count through a stage's ranks, which are neighbours unless the pipeline comes between.
  const auto first_of_stage = [&](std::int64_t ranks) { return stage == parallel.stage_ranks() ? ranks : stage; };
  return {{{"tp", spans[0]},
           {"ep", parallel.ep > 1 ? first_of_stage(std::int64_t{parallel.ep} * parallel.expert_tp()) : 1},
           {"cp", spans[1]},
           {"shard", parallel.shard > 1 ? first_of_stage(std::int64_t{parallel.shard} * parallel.tp) : 1},
           {"dp", stage}}};
}

}  // namespace

std::int32_t segment_nodes(const Parallelism& parallel, const Cluster& cluster) {
  const std::int32_t most = cluster.nvlink.nodes;
  const std::int64_t world = parallel.ranks(), per_node = cluster.devices_per_node;
  if (cluster.nvlink.segment > 0 || world <= most * per_node) return most;
  const std::array<Span, 5> spans = spans_of(parallel);
  const auto merit = [&](std::int32_t nodes) {
    int kept = 0;
    for (const Span& span : spans) kept = 2 * kept + (span.stays_within(nodes * per_node, world) ? 1 : 0);
    return std::tuple(kept, 2 * nodes >= most && world % (nodes * per_node) == 0, nodes);
  };
  std::int32_t best = most;
  for (std::int32_t nodes = 1; nodes < most; ++nodes) best = merit(nodes) > merit(best) ? nodes : best;
  return best;
}

std::vector<std::string> placement_notes(const Parallelism& parallel, const Cluster& cluster) {
  std::vector<std::string> notes;
  if (cluster.nvlink.nodes == 1 && cluster.nvlink.segment == 0) return notes;
  const std::int64_t domain = std::int64_t{segment_nodes(parallel, cluster)} * cluster.devices_per_node;
  for (const Span& span : spans_of(parallel)) {
    if ((span.group != "tp" && span.group != "ep") || span.stays_within(domain, parallel.ranks())) continue;
    notes.push_back(fmt::format(
        "Some {} groups cross the network: they span {} ranks, and the job has {} in each NVLink domain{}.", span.group,
        span.ranks, domain, cluster.nvlink.segment > 0 ? ", as cluster.nvlink.segment sets" : ""));
  }
  return notes;
}

}  // namespace meshwright::training
