#include "sim/engine/sharing/max_min.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace meshwright::engine {
namespace {

// Rates this close are a tie, so that rounding sets off no updates.
constexpr double kTie = 1 + 1e-11;
/// A longer list is made anew, once, rather than searched for each flow that leaves it.
constexpr std::size_t kMostSearched = 128;

bool ties(double a, double b) { return a <= b * kTie && b <= a * kTie; }

/// A level as a float's bits, above a link's number.
MinTree::Key turn_of(double level, std::uint32_t link) {
  return MinTree::Key{std::bit_cast<std::int32_t>(static_cast<float>(level))} << 32 | link;
}

}  // namespace

MaxMin::MaxMin(std::span<const double> capacities)
    : loads_(capacities.size()), levels_(capacities.size() + 1, kUnlimited), queue_(capacities.size()) {
  links_.reserve(capacities.size());
  for (const double capacity : capacities) links_.push_back({.capacity = capacity});
}

[[gnu::always_inline]] inline void MaxMin::add_load(std::int32_t link, double more, double rate) {
  Load& load = loads_[link];
  load.others += more;
  load.fastest = std::max(load.fastest, rate);
  if (load.others > load.alarm) notice(link);
}

void MaxMin::notice(std::int32_t link_id) {
  Link& link = links_[link_id];
  Load& load = loads_[link_id];
  if (!std::exchange(link.reported, true)) pending_.links.push_back(link_id);
  const bool full = level(link_id) < kUnlimited;
  load.alarm = link.capacity * kTie;
  if (!full && load.others <= load.alarm) return;
  load.alarm = kUnlimited;
  queue_.insert(link_id, turn_of(full ? level(link_id) : 0, link_id));
}

void MaxMin::report_flow(FlowId id) {
  if (!std::exchange(flows_[id].reported, true)) pending_.flows.push_back(id);
}

MaxMin::FlowId MaxMin::add(std::span<const Share> shares, double cap) {
  if (free_.empty()) {
    free_.push_back(static_cast<FlowId>(flows_.size()));
    flows_.emplace_back();
  }
  const FlowId id = free_.back();
  free_.pop_back();
  Flow& flow = flows_[id];
  flow = {.cap = cap, .hops = std::move(flow.hops)};
  flow.hops.clear();
  flow.hops.reserve(shares.size());
  for (const Share& share : shares) {
    std::vector<User>& users = links_[share.link].users;
    users.push_back({share.weight, cap, kAtCap, id, static_cast<std::int32_t>(flow.hops.size())});
    flow.hops.push_back({share.weight, share.link, static_cast<std::int32_t>(users.size()) - 1});
    add_load(share.link, share.weight * cap, cap);
  }
  report_flow(id);
  return id;
}

void MaxMin::remove(FlowId id) {
  const Flow& flow = flows_[id];
  const double rate = rate_of(flow);
  for (const Hop& hop : flow.hops) {
    std::vector<User>& users = links_[hop.link].users;
    const User moved = users.back();
    users[hop.place] = moved;
    flows_[moved.flow].hops[moved.hop].place = hop.place;
    users.pop_back();
    if (hop.link == flow.holder) release(id, hop);
    add_load(hop.link, hop.link == flow.holder ? 0 : -hop.weight * rate, 0);
    if (users.empty()) loads_[hop.link].others = loads_[hop.link].fastest = 0;  // sheds rounding errors
  }
  if (flow.reported) std::erase(pending_.flows, id);
  free_.push_back(id);
}

const MaxMin::Changes& MaxMin::solve() {
  while (queue_.least() != MinTree::kAbsent) {
    const auto link = static_cast<std::int32_t>(queue_.least());
    queue_.erase(link);
    settle(link);
  }
  std::swap(pending_, changes_);
  pending_.flows.clear();
  pending_.links.clear();
  for (const FlowId id : changes_.flows) flows_[id].reported = false;
  for (const std::int32_t link : changes_.links) {
    links_[link].reported = false;
    loads_[link].alarm = -kUnlimited;
  }
  return changes_;
}

void MaxMin::settle(std::int32_t link_id) {
  const Link& link = links_[link_id];
  Load& load = loads_[link_id];
  const double shared = link.held > 0 ? (link.capacity - load.others) / link.weight : kUnlimited;
  if (link.held > 0 ? load.fastest <= shared * kTie && shared < link.lowest_cap : load.others <= link.capacity * kTie) {
    shift(link_id, shared);
  } else {
    double found = level_with_claims(link_id, link.held == 0 || shared >= link.lowest_cap);
    if (link.held > 0 && shared < link.lowest_cap && found >= link.lowest_cap) found = level_with_claims(link_id, true);
    // A link that has only now filled waits for its turn, as lower ones may yet relieve it.
    if (level(link_id) == kUnlimited && found < kUnlimited && turn_of(found, 0) > queue_.least()) {
      return queue_.insert(link_id, turn_of(found, link_id));
    }
    regroup(link_id, found);
  }
  load.alarm = -kUnlimited;
}

// The level at which the sum of weight * min(claim, level) fills the link. That sum is concave, so Newton's method
// comes from below, and flows that are slower than its first estimate never matter.
double MaxMin::level_with_claims(std::int32_t link_id, bool held_too) {
  Link& link = links_[link_id];
  Load& load = loads_[link_id];
  double found = held_too ? 0 : std::max(0.0, (link.capacity - load.others) / link.weight);
  double slower = 0, claimed = 0, fastest = 0;
  claims_.clear();
  const double before = std::exchange(levels_[link_id + 1], held_too ? kUnlimited : 0);
  for (const User& user : link.users) {
    const double rate = std::min(user.cap, level(user.holder));
    if (rate > found) {
      claims_.push_back({rate, user.weight, user.flow});
      if (user.holder != link_id) claimed += rate * user.weight;
    } else {
      slower += rate * user.weight;
      fastest = std::max(fastest, rate);
    }
  }
  levels_[link_id + 1] = before;
  load.others = slower + claimed;
  load.fastest = fastest;
  if (held_too) link.lowest_cap = kUnlimited;
  for (double lowest_rising = 0; found >= lowest_rising;) {
    double met = slower, rising = held_too ? 0 : link.weight, wanted = slower;
    lowest_rising = kUnlimited;
    for (const Claim& claim : claims_) {
      wanted += claim.rate * claim.weight;
      met += claim.rate <= found ? claim.rate * claim.weight : 0;
      rising += claim.rate <= found ? 0 : claim.weight;
      lowest_rising = std::min(lowest_rising, claim.rate <= found ? kUnlimited : claim.rate);
    }
    if (rising == 0 || (held_too && wanted <= link.capacity * kTie)) return kUnlimited;
    found = std::max(found, (link.capacity - met) / rising);
  }
  return found;
}

// The link lets go of the flows whose cap is below its new level, and takes those that are faster.
void MaxMin::regroup(std::int32_t link_id, double new_level) {
  for (const Claim& claim : claims_) {
    if (flows_[claim.flow].holder != link_id) continue;
    if (claim.rate <= new_level) {
      move(claim.flow, kAtCap, claim.rate);
    } else {
      links_[link_id].lowest_cap = std::min(links_[link_id].lowest_cap, claim.rate);
    }
  }
  shift(link_id, new_level);
  new_level = level(link_id);
  for (const Claim& claim : claims_) {
    if (flows_[claim.flow].holder == link_id) continue;
    if (claim.rate > new_level * kTie) {
      move(claim.flow, link_id, new_level);
    } else {
      loads_[link_id].fastest = std::max(loads_[link_id].fastest, claim.rate);
    }
  }
  if (links_[link_id].held == 0) levels_[link_id + 1] = kUnlimited;
}

void MaxMin::move(FlowId id, std::int32_t holder, double rate) {
  Flow& flow = flows_[id];
  const double before = flow.holder == kAtCap ? flow.cap : level(flow.holder);
  for (const Hop& hop : flow.hops) {
    Link& link = links_[hop.link];
    link.users[hop.place].holder = holder;
    if (hop.link == holder) {
      ++link.held;
      link.weight += hop.weight;
      link.lowest_cap = std::min(link.lowest_cap, flow.cap);
      loads_[holder].others -= hop.weight * before;
      list_spills(holder, id);
    } else if (hop.link == flow.holder) {
      release(id, hop);
      add_load(hop.link, hop.weight * rate, rate);
    } else {
      add_load(hop.link, hop.weight * (rate - before), rate);
    }
  }
  flow.holder = holder;
  report_flow(id);
}

void MaxMin::release(FlowId id, const Hop& hop) {
  Link& link = links_[hop.link];
  link.weight = --link.held > 0 ? link.weight - hop.weight : 0;
  if (link.held == 0) link.lowest_cap = kUnlimited;
  link.spills_lost = link.spills_lost || link.spills.size() > kMostSearched;
  if (!link.spills_lost) std::erase_if(link.spills, [id](const Spill& spill) { return spill.flow == id; });
}

void MaxMin::list_spills(std::int32_t link_id, FlowId id) {
  for (const Hop& hop : flows_[id].hops) {
    if (hop.link != link_id) links_[link_id].spills.push_back({id, hop.link, hop.weight});
  }
}

void MaxMin::shift(std::int32_t link_id, double new_level) {
  Link& link = links_[link_id];
  if (std::exchange(link.spills_lost, false)) {
    link.spills.clear();
    for (const User& user : link.users) {
      if (user.holder == link_id) list_spills(link_id, user.flow);
    }
  }
  if (ties(new_level, level(link_id))) return;
  const double rise = new_level - std::exchange(levels_[link_id + 1], new_level);
  // As add_load() for each, but in batches that are noticed afterwards: which links need that cannot be guessed.
  Load* const loads = loads_.data();
  for (std::span<const Spill> left = link.spills; !left.empty();) {
    const std::size_t count = std::min<std::size_t>(left.size(), 64);
    std::uint64_t alarmed = 0;
    for (const Spill& spill : left.first(count)) {
      Load& load = loads[spill.link];
      load.others += spill.weight * rise;
      load.fastest = std::max(load.fastest, new_level);
      alarmed = 2 * alarmed + static_cast<std::uint64_t>(load.others > load.alarm);
    }
    for (; alarmed != 0; alarmed &= alarmed - 1) {
      const std::int32_t other = left[count - 1 - std::countr_zero(alarmed)].link;
      if (loads[other].others > loads[other].alarm) notice(other);
    }
    left = left.subspan(count);
  }
}

}  // namespace meshwright::engine
