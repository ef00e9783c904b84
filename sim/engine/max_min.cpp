#include "sim/engine/max_min.h"

#include <algorithm>
#include <utility>

namespace meshwright::engine {
namespace {

// Rates this close are a tie, so that rounding sets off no updates.
constexpr double kTolerance = 1e-11;
constexpr double kTie = 1 + kTolerance;

bool ties(double a, double b) { return a <= b * kTie && b <= a * kTie; }

}  // namespace

MaxMin::MaxMin(std::span<const double> capacities) : users_(capacities.size()), spills_(capacities.size()) {
  links_.reserve(capacities.size());
  for (const double capacity : capacities) links_.push_back({.excess = -capacity, .capacity = capacity});
}

inline void MaxMin::enqueue(std::int32_t link, double key) {
  links_[link].key = key;
  queue_.set(link, key);
}

[[gnu::always_inline]] inline void MaxMin::change_claim(const Share& share, double from, double to) {
  Link& link = links_[share.link];
  if (!std::exchange(link.reported, true)) pending_.links.push_back(share.link);
  link.stale = true;
  link.fastest_other = std::max(link.fastest_other, to);
  link.excess += share.weight * (std::min(to, link.fills_at) - std::min(from, link.fills_at));
  if (link.fills_at == kUnlimited) {
    if (link.excess > link.capacity * kTolerance && link.key > 0) enqueue(share.link, 0);
    return;
  }
  if (from * kTie >= link.fills_at && to < link.fills_at) {
    link.slope -= share.weight;
    link.steady = false;
  }
  double key = std::min(link.level, link.fills_at);
  if (link.excess > 0) {
    if (link.key <= key && link.excess <= (link.fills_at - link.key) * link.slope) return;
    // Twice as far down as needed, which leaves room for further changes.
    key = std::min(key, link.slope > 0 ? link.fills_at - 2 * link.excess / link.slope : 0);
  }
  if (key < link.key) enqueue(share.link, key);
}

void MaxMin::report_flow(FlowId id) {
  if (!std::exchange(flows_[id].reported, true)) pending_.flows.push_back(id);
}

MaxMin::FlowId MaxMin::add(std::span<const Share> shares, double cap) {
  if (free_.empty()) {
    free_.push_back(static_cast<FlowId>(flows_.size()));
    flows_.emplace_back();
    places_.emplace_back();
  }
  const FlowId id = free_.back();
  free_.pop_back();
  flows_[id] = {.cap = cap, .shares = shares};
  std::vector<std::int32_t>& places = places_[id];
  places.clear();
  for (const Share& share : shares) {
    users_[share.link].push_back({id, static_cast<std::int32_t>(places.size()), share.weight});
    places.push_back(static_cast<std::int32_t>(users_[share.link].size()) - 1);
    change_claim(share, 0, cap);
  }
  report_flow(id);
  return id;
}

void MaxMin::remove(FlowId id) {
  const Flow& flow = flows_[id];
  for (std::size_t i = 0; i < flow.shares.size(); ++i) {
    const Share& share = flow.shares[i];
    std::vector<User>& users = users_[share.link];
    const User moved = users.back();
    users[places_[id][i]] = moved;
    places_[moved.flow][moved.share] = places_[id][i];
    users.pop_back();
    change_claim(share, claim_of(flow, share.link), 0);
    if (users.empty()) links_[share.link].excess = -links_[share.link].capacity;  // sheds rounding errors
  }
  if (flow.holder != kAtCap) links_[flow.holder].steady = false;
  if (flow.reported) std::erase(pending_.flows, id);
  free_.push_back(id);
}

const MaxMin::Changes& MaxMin::solve() {
  while (!queue_.empty()) {
    if (links_[queue_.top()].stale) {
      reassess(queue_.top());
    } else {
      fill(queue_.top());
    }
  }
  std::swap(pending_, changes_);
  pending_.flows.clear();
  pending_.links.clear();
  for (const FlowId id : changes_.flows) flows_[id].reported = false;
  for (const std::int32_t link : changes_.links) links_[link].reported = false;
  return changes_;
}

// A link whose level falls acts at the new level, and one whose level rises acts at the old.
void MaxMin::reassess(std::int32_t link_id) {
  Link& link = links_[link_id];
  link.stale = false;
  if (!shift_fill_level(link)) find_fill_level(link_id);
  const double key = std::min(link.level, link.fills_at);
  if (key < kUnlimited) {
    enqueue(link_id, key);
  } else {
    link.key = kUnlimited;
    queue_.erase(link_id);
  }
}

// Most often a link goes on holding the same flows, and they take up what the others leave.
bool MaxMin::shift_fill_level(Link& link) {
  if (!link.steady) return false;
  const double level = link.fills_at - link.excess / link.slope;
  if (link.fastest_other > std::min(level, link.fills_at) || level >= link.lowest_cap) return false;
  if (!ties(level, link.fills_at)) {
    link.fills_at = level;
    link.excess = 0;
  }
  return true;
}

void MaxMin::find_fill_level(std::int32_t link_id) {
  Link& link = links_[link_id];
  link.steady = false;
  const std::vector<User>& users = users_[link_id];
  if (claims_.size() < users.size()) claims_.resize(2 * users.size());
  std::size_t rising = 0;
  double wanted = 0, weight = 0;
  for (const User& user : users) {
    const double claim = claim_of(flows_[user.flow], link_id);
    claims_[rising++] = {claim, user.weight};
    wanted += claim * user.weight;
    weight += user.weight;
  }
  if (wanted <= link.capacity * kTie) {
    link.fills_at = kUnlimited;
    link.excess = wanted - link.capacity;
    return;
  }
  // Claims below an equal share are met in full, which leaves more for the rest.
  double spare = link.capacity, level = 0;
  for (std::size_t before = 0; rising != before && rising > 0;) {
    level = spare / weight;
    before = std::exchange(rising, 0);
    weight = 0;
    for (std::size_t i = 0; i < before; ++i) {
      const Claim claim = claims_[i];
      const bool above = claim.rate > level;
      claims_[rising] = claim;
      rising += static_cast<std::size_t>(above);
      weight += claim.weight * static_cast<double>(above);
      spare -= claim.rate * claim.weight * static_cast<double>(!above);
    }
  }
  link.fills_at = ties(level, link.level) ? link.level : level;
  link.excess = 0;
  link.slope = weight;
}

void MaxMin::fill(std::int32_t link_id) {
  Link& link = links_[link_id];
  queue_.erase(link_id);
  link.key = kUnlimited;
  const double from = link.level, to = link.fills_at;
  if (!link.steady) {
    regroup(link_id);
  } else if (from != to) {
    for (const Share& share : spills_[link_id]) change_claim(share, from, to);
  }
  link.level = to;
}

// The link takes the flows that are faster than its new level, and lets go of those whose cap is below it.
void MaxMin::regroup(std::int32_t link_id) {
  Link& link = links_[link_id];
  std::vector<Share>& spills = spills_[link_id];
  spills.clear();
  const double level = link.fills_at;
  double weight = 0, fastest_other = 0, lowest_cap = kUnlimited;
  for (const User& user : users_[link_id]) {
    Flow& flow = flows_[user.flow];
    const double before = rate_of(flow);
    if (flow.holder != link_id && before <= level * kTie) {
      fastest_other = std::max(fastest_other, before);
      continue;
    }
    const std::int32_t holder = level < flow.cap ? link_id : kAtCap;
    const double rate = std::min(level, flow.cap);
    for (const Share& share : flow.shares) {
      if (share.link == link_id) continue;
      if (holder == link_id) spills.push_back(share);
      if (share.link == flow.holder) links_[share.link].steady = false;
      if (rate != before) change_claim(share, share.link == flow.holder ? flow.cap : before, rate);
    }
    if (std::exchange(flow.holder, holder) != holder) report_flow(user.flow);
    if (holder == link_id) {
      weight += user.weight;
      lowest_cap = std::min(lowest_cap, flow.cap);
    } else {
      fastest_other = std::max(fastest_other, rate);
    }
  }
  link.slope = weight;
  link.steady = weight > 0;
  link.fastest_other = fastest_other;
  link.lowest_cap = lowest_cap;
}

}  // namespace meshwright::engine
