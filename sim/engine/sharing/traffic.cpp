#include "sim/engine/sharing/traffic.h"

#include <algorithm>
#include <utility>

namespace meshwright::engine {

void Traffic::schedule(Ticks time, const Route& route, std::int32_t tag) {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::int32_t>(flows_.size()));
    flows_.emplace_back();
    flow_events_.make_room(flows_.size());
  }
  const std::int32_t slot = free_slots_.back();
  free_slots_.pop_back();
  flows_[slot] = {.route = &route, .result = {tag}, .since = time, .bytes_left = route.bytes};
  flow_events_.set(slot, time);
}

const std::vector<Traffic::Finished>& Traffic::advance() {
  finished_.clear();
  now_ = std::min(flow_events_.least(), convoy_events_.least());
  while (convoy_events_.least() == now_) {
    const std::int32_t link = convoy_events_.least_item();
    finish_leaders(convoys_[link]);
    convoy_events_.erase(link);
  }
  while (flow_events_.least() == now_) {
    const std::int32_t slot = flow_events_.least_item();
    flow_events_.erase(slot);
    if (!std::exchange(flows_[slot].started, true)) {
      starting_.push_back(slot);
    } else {
      finish(slot);
    }
  }
  if (bursts_.any()) {
    for (const std::int32_t slot : starting_) bursts_.join(*flows_[slot].route, now_);
    for (const std::int32_t slot : starting_) flows_[slot].bytes_left -= bursts_.take(*flows_[slot].route);
  }
  for (const std::int32_t slot : starting_) start(slot);
  starting_.clear();

  const MaxMin::Changes& changes = solver_.solve();
  for (const MaxMin::FlowId id : changes.flows) change_holder(slot_of_id_[id], solver_.holder(id));
  for (const std::int32_t link : changes.links) {
    if (convoys_[link].regrouped || !convoys_[link].members.empty()) change_rate(link);
    if (history_ != nullptr && uses_[link].alone == kNone) history_->set_usage(link, now_, solver_.usage(link));
  }
  return finished_;
}

void Traffic::start(std::int32_t slot) {
  const Route& route = *flows_[slot].route;
  bool alone = true;
  for (const Share& share : route.shares) {
    Use& use = uses_[share.link];
    alone = use.flows++ == 0 && alone;
    if (use.alone != kNone) add_to_solver(use.alone);
  }
  if (!alone) return add_to_solver(slot);
  for (const Share& share : route.shares) {
    uses_[share.link].alone = slot;
    if (history_ != nullptr) history_->set_usage(share.link, now_, share.weight * route.cap);
  }
  flow_events_.set(slot, later_by(now_, to_ticks(flows_[slot].bytes_left / route.cap)));
}

void Traffic::add_to_solver(std::int32_t slot) {
  Flow& flow = flows_[slot];
  for (const Share& share : flow.route->shares) uses_[share.link].alone = kNone;
  flow.id = solver_.add(flow.route->shares, flow.route->cap);
  if (flow.id >= std::ssize(slot_of_id_)) slot_of_id_.resize(flow.id + 1);
  slot_of_id_[flow.id] = slot;
}

void Traffic::finish(std::int32_t slot) {
  const bool alone = flows_[slot].id == kNone;
  if (!alone) solver_.remove(flows_[slot].id);
  for (const Share& share : flows_[slot].route->shares) {
    uses_[share.link] = {uses_[share.link].flows - 1, kNone};
    if (alone && history_ != nullptr) history_->set_usage(share.link, now_, 0);
  }
  if (bursts_.any()) bursts_.leave(*flows_[slot].route, now_);
  finished_.push_back(flows_[slot].result);
  free_slots_.push_back(slot);
}

void Traffic::finish_leaders(Convoy& convoy) {
  catch_up(convoy);
  const double reached = std::max(convoy.nearest_goal, convoy.moved + convoy.rate * to_seconds(1) / 2);
  for (auto place = static_cast<std::int32_t>(convoy.members.size()); place-- > 0;) {
    if (convoy.members[place].goal > reached) continue;
    finish(convoy.members[place].slot);
    drop_member(convoy, place);
  }
}

void Traffic::catch_up(Convoy& convoy) const {
  convoy.moved += convoy.rate * to_seconds(now_ - convoy.since);
  convoy.since = now_;
}

void Traffic::drop_member(Convoy& convoy, std::int32_t place) {
  convoy.leaderless |= convoy.members[place].goal <= convoy.nearest_goal;
  convoy.members[place] = convoy.members.back();
  flows_[convoy.members[place].slot].place = place;
  convoy.members.pop_back();
  convoy.regrouped = true;
}

void Traffic::change_holder(std::int32_t slot, std::int32_t holder) {
  Flow& flow = flows_[slot];
  if (flow.holder == MaxMin::kAtCap) {
    flow_events_.set(slot, MinTree::kAbsent);
    flow.bytes_left -= flow.route->cap * to_seconds(now_ - flow.since);
  } else {
    Convoy& convoy = convoys_[flow.holder];
    catch_up(convoy);
    flow.bytes_left = convoy.members[flow.place].goal - convoy.moved;
    drop_member(convoy, flow.place);
  }
  flow.holder = holder;
  flow.since = now_;
  if (holder == MaxMin::kAtCap) {
    flow_events_.set(slot, later_by(now_, to_ticks(flow.bytes_left / flow.route->cap)));
    return;
  }
  Convoy& convoy = convoys_[holder];
  catch_up(convoy);
  flow.result.contended_link = holder;
  flow.place = static_cast<std::int32_t>(convoy.members.size());
  convoy.members.push_back({convoy.moved + flow.bytes_left, slot});
  convoy.nearest_goal = std::min(convoy.nearest_goal, convoy.members.back().goal);
  convoy.regrouped = true;
}

void Traffic::change_rate(std::int32_t link) {
  Convoy& convoy = convoys_[link];
  if (!convoy.regrouped && convoy.rate == solver_.level(link)) return;
  catch_up(convoy);
  convoy.regrouped = false;
  if (std::exchange(convoy.leaderless, false)) {
    // Counting from zero again keeps the counter's rounding small beside the flows.
    convoy.nearest_goal = std::numeric_limits<double>::infinity();
    for (Convoy::Member& member : convoy.members) {
      member.goal -= convoy.moved;
      convoy.nearest_goal = std::min(convoy.nearest_goal, member.goal);
    }
    convoy.moved = 0;
  }
  if (convoy.members.empty()) {
    convoy.rate = 0;
    convoy_events_.set(link, MinTree::kAbsent);
  } else {
    convoy.rate = solver_.level(link);
    convoy_events_.set(link, later_by(now_, to_ticks((convoy.nearest_goal - convoy.moved) / convoy.rate)));
  }
}

}  // namespace meshwright::engine
