#include "sim/compare/op_links.h"

#include <algorithm>
#include <utility>

namespace meshwright {
namespace {

// A transfer loads its sender's link and its receiver's alike, and either may be what slowed it.
constexpr double kTie = 0.99;

}  // namespace

OpLinks::OpLinks(const Plan& plan, const Value& cluster_description)
    : cluster_(read_cluster(Field(cluster_description, "cluster"), "local")),
      fabric_(cluster_, plan.ranks(), plan.runtime.segment_nodes),
      membership_(plan) {}

const std::vector<OpLinks::Link>& OpLinks::most_loaded(const Op& op, Rank rank) {
  if (std::exchange(cached_rank_, rank) != rank) cache_.clear();
  const auto [entry, added] = cache_.try_emplace(&op);
  if (!added) return entry->second;
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) entry->second = of_exchange(*exchange, rank);
  if (const auto* collective = std::get_if<Collective>(&op.action)) entry->second = of_collective(*collective, rank);
  return entry->second;
}

// Only receives count: a send may end when its data has left, before it has arrived.
std::vector<OpLinks::Link> OpLinks::of_exchange(const Exchange& exchange, Rank rank) const {
  std::map<LinkId, std::pair<double, Rank>> busy;
  double longest = 0;
  for (const Transfer& receive : exchange.receives) {
    const Rank peer = membership_.peer(exchange, receive, rank);
    if (peer == rank || exchange.delay_s) continue;
    for (const Demand::Load& load : fabric_.raw_transfer(peer, rank, receive.bytes).loads) {
      auto& [seconds, owner] = busy[load.link];
      seconds += load.bytes / fabric_.capacity(load.link);
      owner = fabric_.link_name(load.link).ends_with("out") ? peer : rank;
      longest = std::max(longest, seconds);
    }
  }
  std::vector<Link> links;
  for (const auto& [link, use] : busy) {
    if (use.first >= kTie * longest) links.push_back({fabric_.link_name(link), use.second});
  }
  return links;
}

std::vector<OpLinks::Link> OpLinks::of_collective(const Collective& collective, Rank rank) const {
  const std::vector<Rank>& members = membership_.members(collective.group, rank);
  if (members.size() < 2 || members.front() != rank) return {};
  const Demand demand =
      fabric_.collective(collective.kind, members, collective.count * size_of(collective.dtype), collective.root);
  const auto busiest = std::max_element(demand.loads.begin(), demand.loads.end(), [&](const auto& a, const auto& b) {
    return a.bytes / fabric_.capacity(a.link) < b.bytes / fabric_.capacity(b.link);
  });
  if (busiest == demand.loads.end()) return {};
  return {{fmt::format("collectives over {}", fabric_.link_kind(busiest->link))}};
}

}  // namespace meshwright
