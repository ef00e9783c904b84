#include "model/training/state/flat_buckets.h"

#include <algorithm>
#include <utility>

#include "model/training/state/optimizer.h"

namespace meshwright::training {

FlatStep::FlatStep(RankState& rank) : rank_(rank), step_context_(rank.step_context) {
  const Framework& framework = step_context_.framework();
  for (const Bucket& bucket : rank.state.buckets) {
    unfinished_.push_back(bucket.users);
    gathers_early_ |= is_regathered(bucket) && framework.overlap_gather;
    const bool one_sweep = bucket.zero_stage == 1 && framework.zero1_all_reduce;
    reduces_early_ |= framework.overlap_reduce && !one_sweep && is_trained(bucket.store) && bucket.process_groups.all &&
                      (bucket.zero_stage < 2 || bucket.process_groups.replicas);
  }
}

/// Issues the outstanding gathers of updated weights, as far as those that the first layer after this one to need any
/// needs. Communication starts in issue order, so gathers issued sooner would hold up the layers' own.
void FlatStep::gather_past(std::int32_t layer, OpList& list) {
  std::int32_t reached = kNone;
  for (std::size_t i = 0; i < rank_.state.buckets.size(); ++i) {
    const Bucket& bucket = rank_.state.buckets[i];
    const bool gathered = is_regathered(bucket) && step_context_.framework().overlap_gather;
    if (gathered && reached > layer && bucket.layer > reached) return;
    if (gathered) reached = bucket.layer;
    if (i >= gathers_.size()) gathers_.push_back(gathered ? regather(bucket, {list, kGatherStream}) : kNone);
  }
}

void FlatStep::begin(OpList& list) {
  gather_past(kNone, list);
  list.label = {.phase = Phase::kOptimizer};
  emit_gradient_reset(rank_.state, list);
}

bool FlatStep::is_written_out(const StagePass& pass) const {
  return (gathers_early_ && pass.first_forward) || (reduces_early_ && pass.last_gradient);
}

std::unique_ptr<PassHooks> FlatStep::open_pass(const StagePass& pass, std::vector<Visit>& visits, OpList& list) {
  return std::make_unique<FlatPass>(*this, pass, visits, list);
}

void FlatStep::end(const ProcessGroup& tied, OpList& list) {
  for (const Bucket& bucket : rank_.state.buckets) {
    if (!reduces_early_ && is_trained(bucket.store)) reduce_gradient(step_context_, bucket, {list});
  }
  update(tied, list);
}

void FlatStep::update(const ProcessGroup& tied, OpList& list) {
  gathers_.push_back(last_reduction_);
  list.join(gathers_);
  emit_update(step_context_, rank_.state, tied, list);
  if (step_context_.framework().overlap_gather) return;
  for (const Bucket& bucket : rank_.state.buckets) {
    if (is_trained(bucket.store) && is_regathered(bucket)) regather(bucket, {list});
  }
}

OpIndex FlatStep::scatter(const Bucket& bucket, Address whole, OnStream on) {
  return scatter_gradient(bucket, whole, on);
}

OpIndex FlatStep::regather(const Bucket& bucket, OnStream on) { return gather_weights(bucket, {bucket.weights}, on); }

void FlatPass::before(std::size_t visit) {
  place_weights(visit);
  if (visits_[visit].ends_gradient && step_context_.framework().holds_gradients) hold_gradients(visits_[visit].layer);
  place_gradients(visits_[visit]);
}

void FlatPass::after(std::size_t visit, OpIndex done) {
  scatter(visits_[visit], done);
  if (visits_[visit].ends_gradient && pass_.last_gradient && step_.reduces_early_)
    reduce_finished(visits_[visit].layer);
}

void FlatPass::end() {
  release_scattered();
  std::vector<BufferId> held;
  for (const auto& [piece, at] : held_gradients_) held.push_back(at.buffer);
  list_.join({}, std::move(held));
}

void FlatPass::fetch(Visit& visit) {
  for (const std::int32_t store : rank_.stores_at(visit, Port::Kind::kWeights)) {
    const Bucket& bucket = rank_.bucket_of(visit, store);
    Address whole{bucket.weights};
    if (bucket.zero_stage == 3) {
      whole = list_.temporary("gathered", bucket.whole_bytes(), BufferKind::kParameter);
      visit.waits.push_back(gather_weights(bucket, whole, {list_, kGatherStream, list_.last_compute()}));
    }
    visit.weights[store] = whole + rank_.segment_of(visit, store).offset * size_of(bucket.dtype);
  }
}

void FlatPass::place_weights(std::size_t visit) {
  const auto ahead = static_cast<std::size_t>(step_context_.framework().prefetch);
  for (; fetched_ < visits_.size() && fetched_ <= visit + ahead; ++fetched_) fetch(visits_[fetched_]);
  if (!pass_.first_forward || !step_.gathers_early_) return;
  Visit& next = visits_[visit];
  step_.gather_past(next.layer, list_);
  for (const std::int32_t store : rank_.stores_at(next, Port::Kind::kWeights))
    next.waits.push_back(std::exchange(step_.gathers_[rank_.segment_of(next, store).bucket], kNone));
  // Weights that only the backward pass reads.
  for (const Segment& segment : rank_.state.segments[next.layer]) {
    if (segment.bucket != kNone && step_.gathers_[segment.bucket] != kNone)
      list_.join({std::exchange(step_.gathers_[segment.bucket], kNone)});
  }
}

void FlatPass::place_gradients(Visit& visit) {
  const DType dtype = step_context_.gradient_dtype();
  for (const std::int32_t store : rank_.stores_at(visit, Port::Kind::kGradients)) {
    const Bucket& bucket = rank_.bucket_of(visit, store);
    if (bucket.zero_stage < 2) {
      visit.gradients[store] = {bucket.gradient, kNone, rank_.segment_of(visit, store).offset * size_of(dtype)};
      continue;
    }
    visit.gradients[store] = list_.temporary("gradient", bucket.elements * size_of(dtype), BufferKind::kGradient);
    list_.add({.action = zero_fill(visit.gradients[store], bucket.elements, dtype), .label = {visit.layer}});
  }
}

/// One layer's gradient is scattered beside the next layer's backward pass, and done by that pass's end.
void FlatPass::scatter(const Visit& visit, OpIndex computed) {
  bool first = true;
  for (std::int32_t store = 0; store < kStores; ++store) {
    if (visit.gradients[store].buffer == kNone || rank_.bucket_of(visit, store).zero_stage < 2) continue;
    if (std::exchange(first, false)) release_scattered();
    const StreamId stream = step_context_.framework().overlap_reduce ? kReduceStream : kComputeStream;
    scattered_ = step_.scatter(rank_.bucket_of(visit, store), visit.gradients[store], {list_, stream, computed});
    in_flight_.push_back(visit.gradients[store].buffer);
  }
}

void FlatPass::release_scattered() { list_.join({std::exchange(scattered_, kNone)}, std::exchange(in_flight_, {})); }

void FlatPass::reduce_finished(std::int32_t layer) {
  for (const Segment& segment : rank_.state.segments[layer]) {
    if (segment.bucket == kNone || --step_.unfinished_[segment.bucket] > 0) continue;
    const Bucket& bucket = rank_.state.buckets[segment.bucket];
    if (!is_trained(bucket.store)) continue;
    step_.last_reduction_ = std::max(
        step_.last_reduction_, reduce_gradient(step_context_, bucket, {list_, kReduceStream, list_.last_compute()}));
  }
}

void FlatPass::hold_gradients(std::int32_t layer) {
  const auto [entry, fresh] = held_gradients_.try_emplace(piece_of(step_context_, rank_.stages, layer));
  if (fresh) {
    entry->second = list_.temporary("autograd", 0, BufferKind::kGradient);
    list_.join({}, {entry->second.buffer});
  }
  for (int store = 0; is_trained(static_cast<Store>(store)); ++store)
    rank_.program.buffers[entry->second.buffer].bytes +=
        rank_.state.code[layer]->store_elements[store] * size_of(step_context_.job.dtype());
}

}  // namespace meshwright::training
