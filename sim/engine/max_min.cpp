#include "sim/engine/max_min.h"

#include <algorithm>
#include <utility>

namespace meshwright::engine {
namespace {

// Rates this close are a tie, so that rounding sets off no updates.
constexpr double kTolerance = 1e-11;
constexpr double kTie = 1 + kTolerance;

}  // namespace

MaxMin::MaxMin(std::span<const double> capacities) : users_(capacities.size()) {
  links_.reserve(capacities.size());
  for (const double capacity : capacities) links_.push_back({.excess = -capacity, .capacity = capacity});
}

inline void MaxMin::enqueue(std::int32_t link, double key) {
  links_[link].key = key;
  queue_.set(link, key);
}

inline void MaxMin::change_claim(const Share& share, double from, double to) {
  Link& link = links_[share.link];
  if (!std::exchange(link.reported, true)) pending_.links.push_back(share.link);
  link.stale = true;
  link.excess += share.weight * (std::min(to, link.fills_at) - std::min(from, link.fills_at));
  if (link.fills_at == kUnlimited) {
    if (link.excess > link.capacity * kTolerance && link.key > 0) enqueue(share.link, 0);
    return;
  }
  if (from * kTie >= link.fills_at && to < link.fills_at) link.slope -= share.weight;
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
  flows_[id] = {.rate = cap, .cap = cap, .shares = shares};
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
    change_claim(share, share.link == flow.holder ? flow.cap : flow.rate, 0);
    if (users.empty()) links_[share.link].excess = -links_[share.link].capacity;  // sheds rounding errors
  }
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
  find_fill_level(link_id);
  if (link.fills_at <= link.level * kTie && link.level <= link.fills_at * kTie) link.fills_at = link.level;
  const double key = std::min(link.level, link.fills_at);
  if (key < kUnlimited) {
    enqueue(link_id, key);
  } else {
    link.key = kUnlimited;
    queue_.erase(link_id);
  }
}

void MaxMin::find_fill_level(std::int32_t link_id) {
  Link& link = links_[link_id];
  const std::vector<User>& users = users_[link_id];
  if (claims_.size() < users.size()) claims_.resize(2 * users.size());
  std::size_t rising = 0;
  double wanted = 0, held_weight = 0, others = 0, fastest_other = 0, lowest_cap = kUnlimited;
  for (const User& user : users) {
    const Flow& flow = flows_[user.flow];
    const bool held = flow.holder == link_id;
    const double claim = held ? flow.cap : flow.rate;
    claims_[rising++] = {claim, user.weight};
    wanted += claim * user.weight;
    if (held) {
      held_weight += user.weight;
      lowest_cap = std::min(lowest_cap, claim);
    } else {
      others += claim * user.weight;
      fastest_other = std::max(fastest_other, claim);
    }
  }
  if (wanted <= link.capacity * kTie) {
    link.fills_at = kUnlimited;
    link.excess = wanted - link.capacity;
    return;
  }
  link.excess = 0;
  link.slope = held_weight;
  // Most often it goes on holding the same flows.
  link.fills_at = held_weight > 0 ? (link.capacity - others) / held_weight : 0;
  if (link.fills_at >= fastest_other && link.fills_at <= lowest_cap) return;

  double spare = link.capacity, weight = 0;
  for (const User& user : users) weight += user.weight;
  for (std::size_t before = 0; rising != before && rising > 0;) {
    link.fills_at = spare / weight;
    before = std::exchange(rising, 0);
    weight = 0;
    for (std::size_t i = 0; i < before; ++i) {
      const Claim claim = claims_[i];
      if (claim.rate > link.fills_at) {
        claims_[rising++] = claim;
        weight += claim.weight;
      } else {
        spare -= claim.rate * claim.weight;
      }
    }
  }
  link.slope = weight;
}

void MaxMin::fill(std::int32_t link_id) {
  Link& link = links_[link_id];
  queue_.erase(link_id);
  link.key = kUnlimited;
  link.level = link.fills_at;
  const double level = link.level;
  for (const User& user : users_[link_id]) {
    const Flow& flow = flows_[user.flow];
    if (flow.holder == link_id ? flow.rate != level : flow.rate > level * kTie) hold(user.flow, link_id);
  }
}

inline void MaxMin::hold(FlowId id, std::int32_t link) {
  Flow& flow = flows_[id];
  const double rate = std::min(links_[link].level, flow.cap);
  for (const Share& share : flow.shares) {
    if (share.link != link) change_claim(share, share.link == flow.holder ? flow.cap : flow.rate, rate);
  }
  flow.rate = rate;
  const std::int32_t holder = rate < flow.cap ? link : kAtCap;
  if (std::exchange(flow.holder, holder) != holder) report_flow(id);
}

}  // namespace meshwright::engine
