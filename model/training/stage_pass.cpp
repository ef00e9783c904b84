#include "model/training/stage_pass.h"

#include <set>
#include <utility>

#include "model/plan/kernels.h"
#include "model/training/state/sharding.h"

namespace meshwright::training {
namespace {

using Kind = Port::Kind;

class PassEmitter {
 public:
  PassEmitter(RankWork& work, const StagePass& pass, OpList& list)
      : work_(work), setting_(work.setting), stages_(work.stages), state_(work.state), pass_(pass), list_(list) {}

  OpIndex emit() {
    if (const double seconds = setting_.framework().microbatch_overhead_s;
        seconds > 0 && pass_.phase != Phase::kBackwardWeight)
      list_.add({Kernel{.name = std::string(kernels::kHostTime), .work = {.seconds = seconds}}});
    if (pass_.phase == Phase::kBackward || pass_.phase == Phase::kBackwardInput) add_up_returned_gradients();
    list_visits();
    const OpIndex issued = issue_blocks();
    for (std::size_t next = 0, fetched = 0; next < visits_.size(); ++next) {
      for (; fetched < visits_.size() && fetched <= next + setting_.framework().prefetch; ++fetched)
        fetch(visits_[fetched]);
      if (pass_.awaits_gathers) work_.gather_past(visits_[next].layer, list_);
      run(visits_[next]);
    }
    list_.join({issued});
    if (list_.last_compute() == kNone) list_.add({Mark{}});
    const OpIndex done = list_.last_compute();
    release_scattered();
    std::vector<BufferId> held;
    for (const auto& [piece, at] : held_gradients_) held.push_back(at.buffer);
    list_.join({}, std::move(held));
    return done;
  }

 private:
  /// One layer's turn.
  struct Visit {
    std::int32_t layer = 0;
    Pass pass = Pass::kForward;
    /// By store: whole weights or a whole gradient that exist for this visit alone.
    std::array<Address, kStores> weights, gradients;
    std::vector<OpIndex> waits;
  };
  /// A term of an output's gradient that could not be written in place, because another came first.
  struct Term {
    std::int32_t source = 0;
    Address at;
  };

  void list_visits() {
    const std::int32_t first = stages_.starts[pass_.stage], end = stages_.starts[pass_.stage + 1];
    for (std::int32_t i = 0; i < end - first; ++i) {
      const std::int32_t layer = pass_.phase == Phase::kForward ? first + i : end - 1 - i;
      if (layer == stages_.local_table) continue;
      if (pass_.phase != Phase::kBackwardWeight)
        visits_.push_back({layer, pass_.phase == Phase::kForward ? Pass::kForward : Pass::kInput});
      if (pass_.phase == Phase::kBackwardWeight || (pass_.phase == Phase::kBackward && stages_.split_backward))
        visits_.push_back({layer, Pass::kWeight});
    }
  }

  /// The host's time for the pass, which runs beside the device's.
  OpIndex issue_blocks() {
    const Pace& pace = setting_.pace;
    double seconds = 0;
    for (const Visit& visit : visits_) {
      if (!setting_.network().layers[visit.layer].is_transformer_block()) continue;
      const bool repeats = visit.pass == Pass::kInput && stages_.recompute[visit.layer] == Recompute::Kind::kFull;
      if (visit.pass == Pass::kForward || repeats) seconds += pace.forward_issue_s;
      if (visit.pass == Pass::kInput) seconds += pace.backward_issue_s;
    }
    if (seconds == 0) return kNone;
    return list_.add({Kernel{.name = std::string(kernels::kHostTime), .work = {.seconds = seconds}},
                      kIssueStream,
                      {list_.last_compute()}});
  }

  const std::vector<Port>& ports_of(const Visit& visit) const { return state_.code[visit.layer]->ports_of(visit.pass); }
  const Segment& segment_of(const Visit& visit, std::int32_t store) const {
    return state_.segments[visit.layer][store];
  }
  const Bucket& bucket_of(const Visit& visit, std::int32_t store) const {
    return state_.buckets[segment_of(visit, store).bucket];
  }
  Address address_of(const Place& place) const { return pass_.address_of(place.slot) + place.offset; }

  /// The link that brings the output to this stage, if it is made in another.
  std::optional<std::size_t> link_from(std::int32_t source) const {
    if (stages_.stage_of[source] == pass_.stage) return std::nullopt;
    for (std::size_t link = 0; link < stages_.links.size(); ++link) {
      if (stages_.links[link].layer == source && stages_.links[link].stage == pass_.stage) return link;
    }
    return std::nullopt;
  }

  Address placed_or_temporary(const Place& place, std::int32_t source, std::string_view name) {
    if (place) return address_of(place);
    const auto [entry, fresh] = temporaries_.try_emplace(source);
    if (fresh)
      entry->second = list_.temporary(std::string(name), stages_.outputs[source].bytes, BufferKind::kActivation);
    return entry->second;
  }
  Address value_of(std::int32_t source) {
    if (source == stages_.local_table) return work_.local_table;
    const std::optional<std::size_t> link = link_from(source);
    return placed_or_temporary(link ? work_.activations.link_values[*link] : work_.activations.outputs[source], source,
                               "hidden");
  }
  Address gradient_of(std::int32_t source) {
    const std::optional<std::size_t> link = link_from(source);
    return placed_or_temporary(
        link ? work_.activations.link_gradients[*link] : work_.activations.output_gradients[source], source,
        "d_hidden");
  }

  void add_term(const Term& term) {
    const Variant::Input& output = stages_.outputs[term.source];
    list_.add(
        {.action = adding_copy(term.at, gradient_of(term.source), output.bytes / size_of(output.dtype), output.dtype),
         .label = {term.source}});
  }
  void add_up_returned_gradients() {
    for (std::size_t link = 0; link < stages_.links.size(); ++link) {
      if (stages_.edges[link].from != pass_.stage || !stages_.edges[link].gradient) continue;
      const std::int32_t source = stages_.links[link].layer;
      if (!started_.insert(source).second) add_term({source, address_of(work_.activations.link_gradients[link])});
    }
  }

  void fetch(Visit& visit) {
    for (const Port port : ports_of(visit)) {
      if (port.kind != Kind::kWeights) continue;
      const Bucket& bucket = bucket_of(visit, port.index);
      if (bucket.level < 3) continue;
      Address& whole = visit.weights[port.index];
      whole = list_.temporary("gathered", bucket.elements * size_of(setting_.job.dtype()), BufferKind::kParameter);
      visit.waits.push_back(gather_weights(setting_, bucket, whole, {list_, kGatherStream, list_.last_compute()}));
    }
  }

  Address weights_for(Visit& visit, std::int32_t store) {
    const Segment& segment = segment_of(visit, store);
    if (pass_.awaits_gathers) visit.waits.push_back(std::exchange(work_.gathers[segment.bucket], kNone));
    if (visit.weights[store].buffer != kNone) return visit.weights[store];
    return {bucket_of(visit, store).weights, kNone, segment.offset * size_of(setting_.job.dtype())};
  }

  Address gradients_for(Visit& visit, std::int32_t store) {
    const Bucket& bucket = bucket_of(visit, store);
    const DType dtype = setting_.gradient_dtype();
    if (bucket.level < 2) return {bucket.gradient, kNone, segment_of(visit, store).offset * size_of(dtype)};
    visit.gradients[store] = list_.temporary("gradient", bucket.elements * size_of(dtype), BufferKind::kGradient);
    list_.add({.action = zero_fill(visit.gradients[store], bucket.elements, dtype), .label = {visit.layer}});
    return visit.gradients[store];
  }

  Address argument(Visit& visit, Port port, std::vector<Term>& terms) {
    switch (port.kind) {
      case Kind::kSaved:
      case Kind::kKept:
      case Kind::kPending:
        return address_of(work_.activations.arenas[visit.layer][static_cast<int>(port.kind)]);
      case Kind::kTokens:
        return pass_.address_of(kTokenSlot);
      case Kind::kLoss:
        return state_.totals;
      case Kind::kLossScale:
        return state_.loss_scale();
      case Kind::kOutput:
        return value_of(visit.layer);
      case Kind::kOutputGradient:
        return gradient_of(visit.layer);
      case Kind::kInput:
        return value_of(stages_.inputs[visit.layer][port.index]);
      case Kind::kInputGradient: {
        const std::int32_t source = stages_.inputs[visit.layer][port.index];
        if (started_.insert(source).second) return gradient_of(source);
        terms.push_back({source, list_.temporary("d_term", stages_.outputs[source].bytes, BufferKind::kActivation)});
        return terms.back().at;
      }
      case Kind::kWeights:
        return weights_for(visit, port.index);
      case Kind::kGradients:
        return gradients_for(visit, port.index);
    }
    return {};
  }

  void run(Visit& visit) {
    const LayerCode& code = *state_.code[visit.layer];
    const bool gives_weight_gradient = visit.pass == (stages_.split_backward ? Pass::kWeight : Pass::kInput);
    if (gives_weight_gradient && setting_.framework().holds_gradients) hold_gradients(visit.layer);
    if (!code.ops[static_cast<int>(visit.pass)].empty()) {
      Call call{work_.routine_of(code, visit.pass)};
      std::vector<Term> terms;
      for (const Port port : ports_of(visit)) call.arguments.push_back(argument(visit, port, terms));
      const OpIndex done = list_.add({std::move(call), kComputeStream, visit.waits, {visit.layer}});
      for (const Term& term : terms) add_term(term);
      scatter(visit, done);
    }
    if (gives_weight_gradient && pass_.reduces) reduce_finished(visit.layer);
  }

  /// One layer's gradient is scattered beside the next layer's backward pass, and done by that pass's end.
  void scatter(const Visit& visit, OpIndex computed) {
    bool first = true;
    for (std::int32_t store = 0; store < kStores; ++store) {
      if (visit.gradients[store].buffer == kNone) continue;
      if (std::exchange(first, false)) release_scattered();
      const StreamId stream = setting_.framework().overlap_reduce ? kReduceStream : kComputeStream;
      scattered_ =
          scatter_gradient(setting_, bucket_of(visit, store), visit.gradients[store], {list_, stream, computed});
      in_flight_.push_back(visit.gradients[store].buffer);
    }
  }
  void release_scattered() { list_.join({std::exchange(scattered_, kNone)}, std::exchange(in_flight_, {})); }

  void reduce_finished(std::int32_t layer) {
    for (const Segment& segment : state_.segments[layer]) {
      if (segment.bucket == kNone || --work_.unfinished[segment.bucket] > 0) continue;
      const Bucket& bucket = state_.buckets[segment.bucket];
      if (!is_trained(bucket.store)) continue;
      work_.last_reduction = std::max(work_.last_reduction,
                                      reduce_gradient(setting_, bucket, {list_, kReduceStream, list_.last_compute()}));
    }
  }

  void hold_gradients(std::int32_t layer) {
    const std::int32_t piece = piece_of(setting_, stages_, layer);
    const auto [entry, fresh] = held_gradients_.try_emplace(piece);
    if (fresh) {
      entry->second = list_.temporary("autograd", 0, BufferKind::kGradient);
      list_.join({}, {entry->second.buffer});
    }
    for (int store = 0; is_trained(static_cast<Store>(store)); ++store)
      work_.program.buffers[entry->second.buffer].bytes +=
          state_.code[layer]->store_elements[store] * size_of(setting_.job.dtype());
  }

  RankWork& work_;
  const Setting& setting_;
  const Stages& stages_;
  const ModelState& state_;
  const StagePass& pass_;
  OpList& list_;
  std::vector<Visit> visits_;
  /// By layer: its output in a forward pass, and its output's gradient in a backward one.
  std::map<std::int32_t, Address> temporaries_;
  /// Layers whose output's gradient has its first term.
  std::set<std::int32_t> started_;
  std::map<std::int32_t, Address> held_gradients_;
  OpIndex scattered_ = kNone;
  std::vector<BufferId> in_flight_;
};

}  // namespace

RoutineId RankWork::routine_of(const LayerCode& code, Pass pass) {
  const auto [entry, fresh] = layer_routines.try_emplace({&code, pass});
  if (fresh) entry->second = code.add_routine(pass, program);
  return entry->second;
}

void RankWork::gather_past(std::int32_t layer, OpList& list) {
  std::int32_t reached = kNone;
  for (std::size_t i = 0; i < state.buckets.size(); ++i) {
    const Bucket& bucket = state.buckets[i];
    const bool gathered = is_regathered(bucket) && setting.framework().overlap_gather;
    if (gathered && reached > layer && bucket.layer > reached) return;
    if (gathered) reached = bucket.layer;
    if (i < gathers.size()) continue;
    gathers.push_back(gathered ? gather_weights(setting, bucket, {bucket.weights}, {list, kGatherStream}) : kNone);
  }
}

OpIndex emit_pass(RankWork& work, const StagePass& pass, OpList& list) { return PassEmitter(work, pass, list).emit(); }

}  // namespace meshwright::training
