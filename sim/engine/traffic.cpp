#include "sim/engine/traffic.h"

namespace meshwright::engine {

void Traffic::schedule(Ticks time, const Passage& passage, std::int32_t tag) {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::int32_t>(flows_.size()));
    flows_.emplace_back();
  }
  const std::int32_t slot = free_slots_.back();
  free_slots_.pop_back();
  flows_[slot] = {.passage = &passage, .result = {tag}, .since = time, .bytes_left = passage.bytes};
  events_.set(slot, time);
}

const std::vector<Traffic::Finished>& Traffic::advance() {
  finished_.clear();
  now_ = events_.top_key();
  while (!events_.empty() && events_.top_key() == now_) {
    const std::int32_t slot = events_.top();
    events_.erase(slot);
    if (flows_[slot].id == kNone) {
      starting_.push_back(slot);
    } else {
      finish(slot);
    }
  }
  for (const std::int32_t slot : starting_) start(slot);
  starting_.clear();
  update_rates();
  return finished_;
}

void Traffic::start(std::int32_t slot) {
  Flow& flow = flows_[slot];
  flow.id = solver_.add(flow.passage->shares, flow.passage->cap);
  if (flow.id >= std::ssize(slot_of_id_)) slot_of_id_.resize(flow.id + 1);
  slot_of_id_[flow.id] = slot;
}

void Traffic::finish(std::int32_t slot) {
  const Flow& flow = flows_[slot];
  if (history_ != nullptr) history_->add(flow.passage->shares, flow.since, now_, flow.bytes_left);
  solver_.remove(flow.id);
  finished_.push_back(flow.result);
  free_slots_.push_back(slot);
}

void Traffic::update_rates() {
  for (const MaxMin::FlowId id : solver_.solve()) {
    Flow& flow = flows_[slot_of_id_[id]];
    const double rate = solver_.rate(id);
    if (rate == flow.rate) continue;
    const double moved = flow.rate * to_seconds(now_ - flow.since);
    if (history_ != nullptr) history_->add(flow.passage->shares, flow.since, now_, moved);
    if (rate < flow.passage->cap) flow.result.contended_link = solver_.bottleneck(id);
    flow.bytes_left -= moved;
    flow.since = now_;
    flow.rate = rate;
    events_.set(slot_of_id_[id], later_by(now_, to_ticks(flow.bytes_left / rate)));
  }
}

}  // namespace meshwright::engine
