#include "model/job/doubts.h"

#include <algorithm>

#include "model/base/field.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"

namespace meshwright {
namespace {

/// A bare number outside this range is more likely in another unit than the one that it is taken in.
struct Plausible {
  std::string_view keys, unit, example;
  double least, most;
};
constexpr Plausible kPlausible[] = {
    {"*bandwidth read write shared uplink tuner_*ll* tuner_nic tuner_nvlink", "bytes per second", "400Gb/s or 50GB/s",
     1e6, 1e30},
    {"memory", "bytes", "80GiB", 1e6, 1e30},
    {"bucket_bytes context_bytes communicator_bytes", "bytes", "40MB", 1024, 1e30},
    {"*latency launch kernel group call *hop* *ramp *proxy *_peer *_cpu *_issue *_overhead *_delay *_wait", "seconds",
     "5us", 0, 0.5}};
constexpr double kMostTflops = 1e6;

template <typename Visit>
void for_each_entry(const Field& field, const Visit& visit) {
  if (field.value().is_list()) {
    for (const Field& item : field.items()) for_each_entry(item, visit);
  }
  if (!field.value().is_map()) return;
  const std::vector<Field> entries = field.entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (visit(lower(field.value().keys()[i]), entries[i])) for_each_entry(entries[i], visit);
  }
}

void doubt_units(const Field& section, std::vector<std::string>& doubts) {
  for_each_entry(section, [&](const std::string& key, const Field& field) {
    const double number = field.value().number();
    const auto names_it = [&](std::string_view pattern) { return glob_matches(pattern, key); };
    if (number > kMostTflops && glob_matches("*tflops*", field.key()))
      doubts.push_back(
          fmt::format("{} is {:g}, which is taken as TFLOP/s, not FLOP/s", printable(field.key()), number));
    for (const Plausible& usual : kPlausible) {
      if (number <= 0 || (number >= usual.least && number <= usual.most)) continue;
      if (std::ranges::none_of(split(usual.keys, ' '), names_it)) continue;
      doubts.push_back(fmt::format("{} is {:g} without a unit, which is taken as {}; give one, as in {}",
                                   printable(field.key()), number, usual.unit, usual.example));
    }
    return key != "efficiency";  // these are shares
  });
}

/// Why no traffic of the job can cross the link, or empty if some may.
std::string why_unused(const DegradedLink& link, const Cluster& cluster, Rank ranks) {
  const bool network = link.kind == LinkKind::kNic || link.kind == LinkKind::kSpine;
  const int nodes = cluster.node_of(ranks - 1) + 1;
  if (link.node >= nodes) return "the job has " + format_count(nodes, "node");
  if (network && cluster.domain_of(ranks - 1) == 0) return "the job does not use the network";
  return link.kind == LinkKind::kLoopback && cluster.shared_cores == 0 ? "the cluster has no such link" : "";
}

}  // namespace

std::vector<std::string> doubts_about(const Value& job) {
  std::vector<std::string> doubts;
  for_each_entry(Field(job), [&](const std::string& key, const Field& field) {
    if (!field) doubts.push_back(fmt::format("{} has no value, so it counts as left out", printable(field.key())));
    // In a model's config a null has a meaning, and the other two can be long.
    return key != "model" && key != "flows" && key != "tensors";
  });
  if (job.is_map()) doubt_units(Field(job)["framework"], doubts);
  if (job.is_map() && job.contains("cluster")) {
    try {
      const Value cluster = expand_cluster(Field(job)["cluster"], "dgx-h100");
      doubt_units(Field(cluster, "cluster"), doubts);
    } catch (const InputError&) {
      return doubts;  // reading the cluster says what is wrong with it
    }
  }
  return doubts;
}

std::vector<std::string> doubts_about(const Value& job, const Cluster& cluster, Rank ranks) {
  std::vector<std::string> doubts;
  try {
    doubts = cluster_assumptions(Field(job)["cluster"], "dgx-h100");
  } catch (const InputError&) {
    doubts.clear();  // a saved plan can outlive its cluster's file
  }
  for (const SlowDevice& slow : cluster.slow_devices) {
    if (slow.rank >= ranks)
      doubts.push_back(fmt::format("cluster.slow_devices: rank {} changes nothing, as the job has {}", slow.rank,
                                   format_count(ranks, "rank")));
  }
  for (const DegradedLink& link : cluster.degraded_links) {
    if (const std::string why = why_unused(link, cluster, ranks); !why.empty())
      doubts.push_back(fmt::format("cluster.degraded_links: {} of node {} changes nothing, as {}", name_of(link.kind),
                                   link.node, why));
  }
  for (const auto& [key, library] : {std::pair{"nccl", Library::kNccl}, {"gloo", Library::kGloo}}) {
    if (job["cluster"].contains(key) && cluster.library != library)
      doubts.push_back(fmt::format("cluster.{0} changes nothing, as cluster.library is not {0}", key));
  }
  const std::int64_t under_leaf = std::int64_t{cluster.network.nodes_per_leaf} * cluster.devices_per_node;
  if (job["cluster"]["network"].contains("oversubscription") && cluster.network.oversubscription > 1 &&
      ranks <= under_leaf)
    doubts.emplace_back("cluster.network.oversubscription changes nothing: the whole job is under one leaf switch");
  return doubts;
}

}  // namespace meshwright
