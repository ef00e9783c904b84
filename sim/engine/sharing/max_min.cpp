#include "sim/engine/sharing/max_min.h"

#include <algorithm>
#include <utility>

namespace meshwright::engine {
namespace {

// Rates this close are a tie, so that rounding sets off no updates.
constexpr double kTolerance = 1e-11;
constexpr double kTie = 1 + kTolerance;

bool ties(double a, double b) { return a <= b * kTie && b <= a * kTie; }

/// The claims on a link, divided at some level.
struct Split {
  double met = 0;  // the capacity that those below it take
  double rising_weight = 0;
  double highest_met = 0;
  double lowest_rising = std::numeric_limits<double>::infinity();
};

// Written without branches, which would be taken at random.
template <typename Claims>
Split split_at(const Claims& claims, double level) {
  constexpr double kShares[2][2] = {{0, 1}, {1, 0}};
  constexpr double kBars[2] = {std::numeric_limits<double>::infinity(), 0};
  Split split;
  for (const auto& claim : claims) {
    const std::size_t rises = claim.rate > level ? 1 : 0;
    const double met_rate = claim.rate * kShares[rises][1];
    split.met += met_rate * claim.weight;
    split.rising_weight += claim.weight * kShares[rises][0];
    split.highest_met = std::max(split.highest_met, met_rate);
    split.lowest_rising = std::min(split.lowest_rising, claim.rate + kBars[rises]);
  }
  return split;
}

}  // namespace

MaxMin::MaxMin(std::span<const double> capacities)
    : levels_(capacities.size() + 1, kUnlimited), users_(capacities.size()), spills_(capacities.size()) {
  links_.reserve(capacities.size());
  for (const double capacity : capacities) {
    links_.push_back({.excess = -capacity, .room = capacity * kTolerance, .capacity = capacity});
  }
}

// A link whose level falls acts at the new level, and one whose level rises acts at the old. Where the new level is
// only bounded, the link goes twice as far down as needed, which leaves room for further changes.
void MaxMin::requeue(std::int32_t link_id) {
  Link& link = links_[link_id];
  double key = std::min(level(link_id), link.fills_at);
  if (link.fills_at == kUnlimited) {
    const bool overfull = link.stale && link.excess > link.capacity * kTolerance;
    link.room = overfull ? kUnlimited : link.capacity * kTolerance;
    if (overfull) key = 0;
  } else {
    if (link.stale && link.excess > 0)
      key = std::min(key, link.slope > 0 ? link.fills_at - 2 * link.excess / link.slope : 0);
    link.room = key > 0 ? (link.fills_at - key) * std::max(link.slope, 0.0) : kUnlimited;
  }
  if (key < kUnlimited) {
    queue_.set(link_id, key);
  } else {
    dequeue(link_id);
  }
}

void MaxMin::dequeue(std::int32_t link_id) {
  Link& link = links_[link_id];
  link.room = link.fills_at == kUnlimited ? link.capacity * kTolerance : -kUnlimited;
  queue_.erase(link_id);
}

[[gnu::always_inline]] inline void MaxMin::change_claim(const Share& share, double from, double to) {
  Link& link = links_[share.link];
  if (!std::exchange(link.reported, true)) pending_.links.push_back(share.link);
  link.stale = true;
  link.fastest_other = std::max(link.fastest_other, to);
  link.excess += share.weight * (std::min(to, link.fills_at) - std::min(from, link.fills_at));
  if (from * kTie >= link.fills_at && to < link.fills_at) {
    link.slope -= share.weight;
    link.steady = false;
    requeue(share.link);
  } else if (link.excess > link.room) {
    requeue(share.link);
  }
}

// A link that loses one of many flows stays steady, which spares it going through the others.
void MaxMin::release(FlowId id, const Share& share, double rate) {
  Link& link = links_[share.link];
  const bool stays_steady = link.steady && link.slope >= 2 * share.weight;
  const double slope = link.slope - share.weight;
  link.steady = false;
  if (stays_steady) std::erase_if(spills_[share.link], [&](const Spill& spill) { return spill.flow == id; });
  change_claim(share, flows_[id].cap, rate);
  if (!stays_steady) return;
  link.steady = true;
  if (std::exchange(link.slope, slope) != slope) requeue(share.link);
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
    if (share.link == flow.holder) {
      release(id, share, 0);
    } else {
      change_claim(share, rate_of(flow), 0);
    }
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

void MaxMin::reassess(std::int32_t link_id) {
  Link& link = links_[link_id];
  link.stale = false;
  if (!shift_fill_level(link)) find_fill_level(link_id);
  requeue(link_id);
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
  claims_.resize(std::max(claims_.size(), users_[link_id].size()));
  const std::span<Claim> claims(claims_.data(), users_[link_id].size());
  // Without the link's own level, the flows that it holds claim their caps.
  const double before = std::exchange(levels_[link_id + 1], kUnlimited);
  double wanted = 0, largest = 0;
  for (auto claim = claims.begin(); const User& user : users_[link_id]) {
    const double rate = rate_of(flows_[user.flow]);
    *claim++ = {rate, user.weight};
    wanted += rate * user.weight;
    largest = std::max(largest, rate);
  }
  levels_[link_id + 1] = before;
  if (wanted <= link.capacity * kTie) {
    link.fills_at = kUnlimited;
    link.excess = wanted - link.capacity;
    return;
  }
  // Newton's method. After its first step it comes from below, and passes at least one claim a step.
  double level = link.fills_at < largest ? link.fills_at : 0;
  for (bool first = true;; first = false) {
    const Split split = split_at(claims, level);
    const double next = (link.capacity - split.met) / split.rising_weight;
    link.slope = split.rising_weight;
    const bool found = next <= split.lowest_rising && (next >= split.highest_met || !first);
    level = next;
    if (found) break;
  }
  link.fills_at = ties(level, before) ? before : level;
  link.excess = 0;
}

void MaxMin::fill(std::int32_t link_id) {
  const Link& link = links_[link_id];
  dequeue(link_id);
  const double from = level(link_id), to = link.fills_at;
  if (!link.steady) {
    regroup(link_id);
  } else if (from != to) {
    for (const Spill& spill : spills_[link_id]) change_claim({spill.link, spill.weight}, from, to);
  }
  levels_[link_id + 1] = to;
}

// The link takes the flows that are faster than its new level, and lets go of those whose cap is below it.
void MaxMin::regroup(std::int32_t link_id) {
  Link& link = links_[link_id];
  std::vector<Spill>& spills = spills_[link_id];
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
      if (holder == link_id) spills.push_back({user.flow, share.link, share.weight});
      if (share.link == flow.holder) {
        release(user.flow, share, rate);
      } else if (rate != before) {
        change_claim(share, before, rate);
      }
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
