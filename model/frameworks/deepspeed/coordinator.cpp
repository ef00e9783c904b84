#include "model/frameworks/deepspeed/coordinator.h"

#include <algorithm>

#include "model/frameworks/common/held_elements.h"

// At each module's call the coordinator gathers a further bucket of what comes next, whether or not the last one has
// been used. So it runs ahead until `live_parameters` are whole. A tensor is released after its call, unless the
// prefetcher has passed its next use, or that lies within `reuse_distance`.
namespace meshwright::training {
namespace {

/// A block, its mixer, its feed-forward part and the activation have no tensors of their own.
constexpr int kBareCalls = 4;
/// Nor have the model and its decoder.
constexpr int kOuterCalls = 2;

class Coordinator {
 public:
  explicit Coordinator(const RankState& rank)
      : rank_(rank),
        framework_(rank.step_context.framework()),
        trace_(kOuterCalls),
        turns_(2 * rank.state.code.size()) {
    const auto layers = static_cast<std::int32_t>(rank.state.code.size());
    std::vector<std::vector<std::int32_t>> calls(layers);
    for (std::int32_t layer = 0; layer < layers; ++layer) {
      calls[layer] = calls_of(layer);
      for (const std::int32_t tensor : calls[layer]) trace_.push_back({layer, tensor});
    }
    for (std::int32_t layer = layers - 1; layer >= 0; --layer) {
      if (rank.state.code[layer]->ops[static_cast<int>(Pass::kInput)].empty()) continue;
      const std::int32_t turn = turn_of(rank, layer, Pass::kInput);
      if (rank.stages.recompute[layer] == Recompute::Kind::kFull) {
        for (const std::int32_t tensor : calls[layer]) trace_.push_back({turn, tensor});
      }
      for (auto tensor = calls[layer].rbegin(); tensor != calls[layer].rend(); ++tensor)
        trace_.push_back({turn, *tensor});
    }
    find_reuse();
  }

  std::vector<WeightTurn> play() {
    for (std::size_t now = 0; now < trace_.size(); ++now) {
      if (ahead_ == now) look_ahead(now);
      const std::int64_t most = std::min(framework_.live_parameters - live_, framework_.prefetch_parameters);
      for (const std::int64_t before = live_; ahead_ < trace_.size() && live_ - before < most;) look_ahead(now);
      const Call& call = trace_[now];
      if (call.tensor == kNone) continue;
      Tensor& tensor = tensors_[call.tensor];
      WeightTurn::Need& need = turns_[call.turn].needs[tensor.bucket];
      if (tensor.used_in != kNone && tensor.used_in != call.turn) need.kept_from = tensor.used_in;
      tensor.used_in = call.turn;
      if (tensor.wanted_at > now || call.reused_soon) continue;
      tensor.whole = false;
      tensor.used_in = kNone;
      live_ -= tensor.elements;
    }
    settle_issue();
    return std::move(turns_);
  }

 private:
  struct Tensor {
    std::int32_t bucket = kNone;
    std::int64_t elements = 0;
    bool whole = false;
    std::int32_t used_in = kNone;  // the last turn, since it was gathered
    std::size_t wanted_at = 0;     // the last of its calls that the prefetcher has seen
  };
  struct Call {
    std::int32_t turn = 0, tensor = kNone;
    bool reused_soon = false;
    std::int32_t gathered_in = kNone;
  };

  /// The tensor of each of the layer's modules, or kNone where it has none that is ever released.
  std::vector<std::int32_t> calls_of(std::int32_t layer) {
    std::vector<std::int32_t> calls(rank_.step_context.network().layers[layer].is_transformer_block() ? kBareCalls : 0,
                                    kNone);
    for (const nn::HeldTensor& held : rank_.state.code[layer]->tensors) {
      if (held.parameter->use == Parameter::Use::kBias || held.expert > 0) continue;
      if (held.adapter == 'A') calls.insert(calls.end(), 2, kNone);  // PEFT's wrapper and its dropout
      const Segment& segment = rank_.state.segments[layer][static_cast<int>(held.store)];
      std::int64_t count = held_elements(held);
      // transformers fuses a layer's experts.
      if (held.expert == 0) count *= held.parameter->experts / rank_.step_context.job.parallel.ep;
      if (count <= framework_.persistent_elements || rank_.state.buckets[segment.bucket].zero_stage < 3) {
        calls.push_back(kNone);
        continue;
      }
      const auto [entry, fresh] = known_.try_emplace({segment.bucket, segment.offset + held.offset}, tensors_.size());
      if (fresh) tensors_.push_back({segment.bucket, count});
      calls.push_back(entry->second);
    }
    if (calls.empty()) calls.push_back(kNone);
    return calls;
  }

  void find_reuse() {
    // Both count the elements from a call to the end of the trace.
    std::vector<std::int64_t> at_next_use(tensors_.size(), -1);
    std::int64_t left = 0;
    for (auto call = trace_.rbegin(); call != trace_.rend(); ++call) {
      if (call->tensor == kNone) continue;
      std::int64_t& next = at_next_use[call->tensor];
      call->reused_soon = next >= 0 && left - next < framework_.reuse_distance;
      next = left += tensors_[call->tensor].elements;
    }
  }

  void look_ahead(std::size_t now) {
    Call& call = trace_[ahead_++];
    if (call.tensor == kNone) return;
    Tensor& tensor = tensors_[call.tensor];
    tensor.wanted_at = ahead_ - 1;
    if (tensor.whole) return;
    tensor.whole = true;
    live_ += tensor.elements;
    call.gathered_in = trace_[now].turn;
    turns_[call.turn].needs[tensor.bucket].gathered += tensor.elements;
  }

  /// A layer is one op in the plan, so what overlaps within it goes beside the layer before.
  void settle_issue() {
    std::vector<std::int64_t> left(turns_.size());
    for (const Call& call : trace_) left[call.turn] += call.gathered_in == kNone ? 0 : tensors_[call.tensor].elements;
    for (const Call& call : trace_) {
      if (call.gathered_in == kNone || left[call.turn] <= 0) continue;
      left[call.turn] -= 2 * tensors_[call.tensor].elements;
      turns_[call.turn].issued_in = std::min(call.gathered_in, call.turn - (framework_.prefetch_parameters > 0));
    }
  }

  const RankState& rank_;
  const Framework& framework_;
  std::vector<Tensor> tensors_;
  std::map<std::pair<std::int32_t, std::int64_t>, std::int32_t> known_;  // by bucket and offset: tied layers share one
  std::vector<Call> trace_;
  std::vector<WeightTurn> turns_;
  std::size_t ahead_ = 0;  // the first call that the prefetcher has not seen
  std::int64_t live_ = 0;
};

}  // namespace

std::int32_t turn_of(const RankState& rank, std::int32_t layer, Pass pass) {
  return pass == Pass::kForward ? layer : 2 * static_cast<std::int32_t>(rank.state.code.size()) - 1 - layer;
}

std::vector<WeightTurn> coordinate_weights(const RankState& rank) { return Coordinator(rank).play(); }

}  // namespace meshwright::training
