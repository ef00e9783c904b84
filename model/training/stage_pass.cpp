#include "model/training/stage_pass.h"

#include <set>
#include <utility>

#include "model/nn/modules/opaque.h"
#include "model/plan/kernels.h"
#include "model/training/offload.h"

namespace meshwright::training {
namespace {

using Kind = Port::Kind;

class PassEmitter {
 public:
  PassEmitter(RankWork& work, const StagePass& pass, OpList& list)
      : work_(work),
        step_context_(work.step_context),
        stages_(work.stages),
        state_(work.state),
        pass_(pass),
        list_(list) {}

  OpIndex emit() {
    if (const double seconds = step_context_.framework().microbatch_overhead_s;
        seconds > 0 && pass_.phase != Phase::kBackwardWeight)
      list_.add({Kernel{.name = std::string(kernels::kHostTime), .work = {.seconds = seconds}}});
    if (pass_.phase == Phase::kBackward || pass_.phase == Phase::kBackwardInput) add_up_returned_gradients();
    list_visits();
    const OpIndex issued = issue_blocks();
    const std::unique_ptr<PassHooks> hooks = work_.hooks->open_pass(pass_, visits_, list_);
    for (std::size_t visit = 0; visit < visits_.size(); ++visit) {
      hooks->before(visit);
      offload_.before(visit);
      const OpIndex ran = run(visits_[visit]);
      offload_.after(visit, ran);
      hooks->after(visit, ran);
    }
    list_.join({issued});
    if (list_.last_compute() == kNone) list_.add({Mark{}});
    const OpIndex done = list_.last_compute();
    offload_.end();
    hooks->end();
    return done;
  }

 private:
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
    for (Visit& visit : visits_)
      visit.ends_gradient = visit.pass == (stages_.split_backward ? Pass::kWeight : Pass::kInput);
  }

  /// The host's time for the pass, which runs beside the device's.
  OpIndex issue_blocks() {
    double seconds = 0;
    for (const Visit& visit : visits_) {
      seconds += issue_seconds(step_context_, step_context_.network().layers[visit.layer],
                               stages_.recompute[visit.layer], *state_.code[visit.layer], visit.pass);
    }
    if (seconds == 0) return kNone;
    return list_.add({Kernel{.name = std::string(kernels::kHostTime), .work = {.seconds = seconds}},
                      kIssueStream,
                      {list_.last_compute()}});
  }

  const std::vector<Port>& ports_of(const Visit& visit) const { return state_.code[visit.layer]->ports_of(visit.pass); }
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

  Address argument(const Visit& visit, Port port, std::vector<Term>& terms) {
    switch (port.kind) {
      case Kind::kSaved:
      case Kind::kKept:
      case Kind::kPending:
        return address_of(work_.activations.arenas[visit.layer][static_cast<int>(port.kind)]);
      case Kind::kOffloaded:
        return offload_.on_device(visit.layer);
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
        return visit.weights[port.index];
      case Kind::kGradients:
        return visit.gradients[port.index];
    }
    return {};
  }

  OpIndex run(const Visit& visit) {
    const LayerCode& code = *state_.code[visit.layer];
    if (code.ops[static_cast<int>(visit.pass)].empty()) return kNone;
    Call call{work_.routine_of(code, visit.pass)};
    std::vector<Term> terms;
    for (const Port port : ports_of(visit)) call.arguments.push_back(argument(visit, port, terms));
    const OpIndex done = list_.add({std::move(call), kComputeStream, visit.waits, {visit.layer}});
    for (const Term& term : terms) add_term(term);
    return done;
  }

  RankWork& work_;
  const StepContext& step_context_;
  const Stages& stages_;
  const ModelState& state_;
  const StagePass& pass_;
  OpList& list_;
  std::vector<Visit> visits_;
  OffloadHooks offload_{work_, pass_, visits_, list_};
  /// By layer: its output in a forward pass, and its output's gradient in a backward one.
  std::map<std::int32_t, Address> temporaries_;
  /// Layers whose output's gradient has its first term.
  std::set<std::int32_t> started_;
};

}  // namespace

RoutineId RankWork::routine_of(const LayerCode& code, Pass pass) {
  const auto [entry, fresh] = layer_routines.try_emplace({&code, pass});
  if (fresh && rehearsed == nullptr) entry->second = code.add_routine(pass, program);
  if (fresh && rehearsed != nullptr) {
    entry->second = static_cast<RoutineId>(rehearsed->size());
    rehearsed->push_back(entry->first);
  }
  return entry->second;
}

double issue_seconds(const StepContext& step_context, const Layer& layer, Recompute::Kind recompute,
                     const LayerCode& code, Pass pass) {
  double seconds = code.issue_s[static_cast<int>(pass)];
  if (!nn::runs_as_block(layer)) return seconds;
  if (pass == Pass::kForward || (pass == Pass::kInput && recompute == Recompute::Kind::kFull))
    seconds += step_context.overheads.forward_issue_s;
  return seconds + (pass == Pass::kInput ? step_context.overheads.backward_issue_s : 0);
}

OpIndex emit_pass(RankWork& work, const StagePass& pass, OpList& list) { return PassEmitter(work, pass, list).emit(); }

}  // namespace meshwright::training
