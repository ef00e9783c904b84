#include "sim/engine/max_min.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace meshwright::engine {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
// Rates this close are a tie, so that rounding sets off no updates.
constexpr double kTie = 1 + 1e-11;

}  // namespace

MaxMin::MaxMin(std::span<const double> capacities) : links_(capacities.size()) {
  for (std::size_t link = 0; link < capacities.size(); ++link) links_[link].capacity = capacities[link];
}

MaxMin::FlowId MaxMin::add(std::span<const Share> shares, double cap) {
  if (free_.empty()) {
    free_.push_back(static_cast<FlowId>(flows_.size()));
    flows_.emplace_back();
    limits_.emplace_back();
  }
  const FlowId id = free_.back();
  free_.pop_back();
  Flow& flow = flows_[id];
  flow.shares = shares;
  flow.places.clear();
  limits_[id] = {.rate = cap, .cap = cap};
  for (const Share& share : shares) {
    Link& link = links_[share.link];
    const auto index = static_cast<std::int32_t>(flow.places.size());
    flow.places.push_back(static_cast<std::int32_t>(link.users.size()));
    link.users.push_back({id, index, share.weight});
    if (link.users.size() > 1 || cap * share.weight > link.capacity * kTie) mark_stale(share.link);
  }
  added_.push_back(id);
  return id;
}

void MaxMin::remove(FlowId id) {
  Flow& flow = flows_[id];
  for (std::size_t i = 0; i < flow.shares.size(); ++i) {
    std::vector<User>& users = links_[flow.shares[i].link].users;
    const User moved = users.back();
    users[flow.places[i]] = moved;
    flows_[moved.flow].places[moved.share] = flow.places[i];
    users.pop_back();
    if (!users.empty()) mark_stale(flow.shares[i].link);
  }
  std::erase(added_, id);
  free_.push_back(id);
}

const std::vector<MaxMin::FlowId>& MaxMin::solve() {
  changed_.clear();
  for (const FlowId id : added_) report(id);
  added_.clear();
  while (true) {
    for (const std::int32_t link : stale_) reassess(link);
    stale_.clear();
    if (queue_.empty()) break;
    const std::int32_t link = queue_.top();
    if (queue_.top_key() < links_[link].next_level) {
      release(link);
    } else {
      fill(link);
    }
  }
  for (const FlowId id : changed_) limits_[id].reported = false;
  return changed_;
}

void MaxMin::mark_stale(std::int32_t link) {
  if (links_[link].stale) return;
  links_[link].stale = true;
  stale_.push_back(link);
}

void MaxMin::report(FlowId id) {
  if (limits_[id].reported) return;
  limits_[id].reported = true;
  changed_.push_back(id);
}

void MaxMin::set_limit(FlowId id, double rate, std::int32_t bottleneck, std::int32_t because_of) {
  Limit& limit = limits_[id];
  limit.bottleneck = bottleneck;
  if (rate <= limit.rate * kTie && limit.rate <= rate * kTie) return;
  limit.rate = rate;
  report(id);
  for (const Share& share : flows_[id].shares) {
    if (share.link != because_of) mark_stale(share.link);
  }
}

// Finds the level at which the link fills, if the flows that other links hold back keep their rates.
void MaxMin::reassess(std::int32_t link_id) {
  Link& link = links_[link_id];
  link.stale = false;
  if (claims_.size() < link.users.size()) claims_.resize(2 * link.users.size());
  std::size_t rising = 0;
  double wanted = 0, weight = 0;
  bool holds = false;
  for (const User& user : link.users) {
    const Limit& limit = limits_[user.flow];
    const bool held = limit.bottleneck == link_id;
    const double rate = held ? limit.cap : limit.rate;
    claims_[rising++] = {rate, user.weight};
    holds |= held;
    wanted += rate * user.weight;
    weight += user.weight;
  }
  link.next_level = kUnlimited;
  double spare = link.capacity;
  for (std::size_t before = 0; wanted > link.capacity * kTie && rising != before && rising > 0;) {
    link.next_level = spare / weight;
    before = std::exchange(rising, 0);
    weight = 0;
    for (std::size_t i = 0; i < before; ++i) {
      const Claim claim = claims_[i];
      const bool above = claim.rate > link.next_level;
      claims_[rising] = claim;
      rising += above ? 1 : 0;
      weight += above ? claim.weight : 0;
      spare -= above ? 0 : claim.rate * claim.weight;
    }
  }
  if (holds && link.next_level > link.level * kTie) {
    queue_.set(link_id, link.level);
  } else if (std::isfinite(link.next_level)) {
    queue_.set(link_id, link.next_level);
  } else {
    queue_.erase(link_id);
  }
}

// The link has not filled at the level where it did before, so the flows that it held rise on.
void MaxMin::release(std::int32_t link_id) {
  const Link& link = links_[link_id];
  for (const User& user : link.users) {
    const Limit& limit = limits_[user.flow];
    if (limit.bottleneck == link_id) set_limit(user.flow, limit.cap, kAtCap, link_id);
  }
  if (std::isfinite(link.next_level)) {
    queue_.set(link_id, link.next_level);
  } else {
    queue_.erase(link_id);
  }
}

void MaxMin::fill(std::int32_t link_id) {
  Link& link = links_[link_id];
  queue_.erase(link_id);
  link.level = link.next_level;
  for (const User& user : link.users) {
    const Limit& limit = limits_[user.flow];
    if (limit.bottleneck == link_id || limit.rate > link.level * kTie) {
      set_limit(user.flow, std::min(link.level, limit.cap), link_id, link_id);
    }
  }
}

}  // namespace meshwright::engine
