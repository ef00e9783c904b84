#include "sim/search/pair_bound.h"

#include <algorithm>

#include "model/plan/interleave.h"

namespace meshwright::search {
namespace {

using namespace training;

/// By stream: when it is free.
using Clocks = std::array<double, kFirstPipelineStream>;

/// Times a pass op by op, into its calls, on streams that it shares with another.
class TimedPass {
 public:
  TimedPass(const Rehearsal& rehearsal, const OpSeconds& seconds, const Rehearsal::Span& span, Clocks& shared)
      : rehearsal_(rehearsal), seconds_(seconds), span_(span), shared_(shared) {
    open_call();
  }

  const Op* next() const {
    if (index() == span_.end) return nullptr;
    return called_.empty() ? &rehearsal_.program.ops()[index()] : &called_[called_ends_.size()];
  }

  void take() {
    const Op& op = *next();
    double& clock = shared_.at(op.stream);
    if (called_.empty()) {
      clock = std::max(clock, ready_s(op)) + seconds_.step[index()];
      return end_op(clock);
    }
    clock = std::max(clock, call_start_s_);
    for (const OpIndex wait : op.waits) clock = std::max(clock, called_ends_[wait]);
    called_ends_.push_back(clock += called_seconds_[called_ends_.size()]);
    if (called_ends_.size() == called_.size()) end_op(std::ranges::max(called_ends_));
  }

 private:
  OpIndex index() const { return span_.start + static_cast<OpIndex>(ends_.size()); }

  double ready_s(const Op& op) const {
    double ready = own_.at(op.stream);
    for (const OpIndex wait : op.waits) ready = std::max(ready, wait >= span_.start ? ends_[wait - span_.start] : 0);
    return ready;
  }

  void end_op(double end_s) {
    own_[rehearsal_.program.ops()[index()].stream] = end_s;
    ends_.push_back(end_s);
    open_call();
  }

  void open_call() {
    called_ = {};
    called_ends_.clear();
    if (index() == span_.end) return;
    const Op& op = rehearsal_.program.ops()[index()];
    const auto* call = std::get_if<Call>(&op.action);
    if (call == nullptr) return;
    const auto& [code, pass] = rehearsal_.routines[call->routine];
    called_ = code->ops[static_cast<int>(pass)];
    called_seconds_ = seconds_.layers[call->routine]->each_s;
    call_start_s_ = ready_s(op);
  }

  const Rehearsal& rehearsal_;
  const OpSeconds& seconds_;
  const Rehearsal::Span& span_;
  Clocks& shared_;
  /// A call holds up the rest of its own pass, but not the other.
  Clocks own_{};
  /// The mark that a span starts with is no op of the real pass.
  std::vector<double> ends_ = {0};
  std::vector<double> called_ends_;
  std::span<const Op> called_;
  std::span<const double> called_seconds_;
  double call_start_s_ = 0;
};

}  // namespace

double pair_seconds(const Rehearsal& rehearsal, const OpSeconds& seconds, const Rehearsal::Span& forward,
                    const Rehearsal::Span& backward) {
  Clocks clocks{};
  take_turns(TimedPass(rehearsal, seconds, backward, clocks), TimedPass(rehearsal, seconds, forward, clocks),
             nn::kDispatchStream);
  return std::ranges::max(clocks);
}

}  // namespace meshwright::search
