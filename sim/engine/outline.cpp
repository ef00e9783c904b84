#include "sim/engine/outline.h"

#include <algorithm>
#include <unordered_map>

#include "model/base/limits.h"
#include "model/plan/kernel_space.h"
#include "sim/cost/kernel_cost.h"
#include "sim/cost/plan_kernels.h"
#include "sim/engine/mix.h"
#include "sim/engine/rank_time.h"

namespace meshwright::engine {
namespace {

/// Numbers distinct values in the order in which they are first seen.
template <typename Numbers>
std::int32_t number_of(Numbers& numbers, const typename Numbers::key_type& key) {
  return numbers.try_emplace(key, static_cast<std::int32_t>(numbers.size())).first->second;
}

template <typename Numbers, typename Key = typename Numbers::key_type>
std::vector<Key> by_number(const Numbers& numbers) {
  std::vector<Key> keys(numbers.size());
  for (const auto& [key, number] : numbers) keys[number] = key;
  return keys;
}

struct HashOfMessage {
  std::size_t operator()(const Message& message) const { return mix(message.bytes, message.detail); }
};
using MessageNumbers = std::unordered_map<Message, MessageId, HashOfMessage>;

class Outliner {
 public:
  Outliner(const Plan& plan, const Cluster& cluster, const Program& program, MessageNumbers& messages)
      : plan_(plan),
        cluster_(cluster),
        program_(program),
        messages_(messages),
        in_turn_(streams_on_busy_cores(cluster, plan, program)) {}

  Outline run() {
    outline_.lists.resize(program_.routines.size() + 1);
    called_.resize(program_.routines.size());
    outline_.lists.back() = steps_of(program_.ops());
    for (std::size_t routine = called_.size(); routine-- > 0;) {
      if (called_[routine]) outline_.lists[routine] = steps_of(program_.routines[routine].ops);
    }
    for (std::vector<Step>& steps : outline_.lists) form_batches(steps);
    for (std::size_t routine = 0; routine < called_.size(); ++routine) {
      Size size;
      for (const Step& step : outline_.lists[routine]) size += outline_.size_of(step);
      constexpr std::int64_t kMost = limits::kSimulatedOps + 1;
      outline_.routine_sizes.push_back({std::min(size.ops, kMost), std::min(size.tasks, kMost)});
    }
    outline_.ports = by_number(ports_);
    outline_.streams = static_cast<std::int32_t>(streams_.size());
    std::vector<PortUse>& sends = outline_.distinct_sends;
    for (const PortUse& use : outline_.uses) {
      if (use.message != kNone) sends.push_back(use);
    }
    std::sort(sends.begin(), sends.end());
    sends.erase(std::unique(sends.begin(), sends.end()), sends.end());
    return std::move(outline_);
  }

 private:
  std::vector<Step> steps_of(const std::vector<Op>& ops) {
    std::vector<Step> steps;
    steps.reserve(ops.size());
    for (const Op& op : ops) {
      Step step{.op = &op, .stream = number_of(streams_, in_turn_.contains(op.stream) ? 0 : op.stream)};
      step.first_use = static_cast<std::int32_t>(outline_.uses.size());
      std::visit([&](const auto& action) { describe(action, step); }, op.action);
      step.end_use = static_cast<std::int32_t>(outline_.uses.size());
      if (step.end_use > step.first_use) step.kind = Step::Kind::kCommunication;
      steps.push_back(step);
    }
    return steps;
  }

  void form_batches(std::vector<Step>& steps) {
    std::vector<bool> waits(steps.size()), awaited(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      for (const OpIndex wait : steps[i].op->waits) {
        if (steps.at(wait).stream != steps[i].stream) waits[i] = awaited[wait] = true;
      }
    }
    // All of a batch counts under one part of the step.
    const auto fits = [](const Step& first, const Step& step) {
      const bool alike = step.kind == Step::Kind::kWork && step.op->label.phase == first.op->label.phase &&
                         !is_framework_time(*step.op) && !is_framework_time(*first.op);
      return step.stream == first.stream && (alike || step.kind == Step::Kind::kMark);
    };
    for (std::size_t i = 0; i < steps.size(); i += steps[i].span) {
      Step& first = steps[i];
      if (first.kind != Step::Kind::kWork) continue;
      first.batch = static_cast<std::int32_t>(outline_.batches.size());
      outline_.batches.push_back(&first);
      for (std::size_t next = i + 1;
           next < steps.size() && !waits[next] && !awaited[next - 1] && fits(first, steps[next]); ++next) {
        steps[next].span = 0;
        ++first.span;
      }
    }
  }

  void use(const Port& port, const Message& message) {
    outline_.uses.push_back({number_of(ports_, port), number_of(messages_, message)});
  }

  Space space_of(const Address& address) const { return program_.buffers[address.buffer].space; }

  void describe(const Copy& copy, Step& step) {
    if (copy.moves.empty()) return;
    const Space to = space_of(copy.moves.front().to);
    if (copy.fill || space_of(copy.moves.front().from) == to) {
      step.kind = Step::Kind::kWork;
      step.seconds = copy_seconds(cluster_, copy, to);
      return;
    }
    Message message{.kind = to == Space::kDevice ? Message::Kind::kToDevice : Message::Kind::kToHost};
    for (const Move& move : copy.moves) message.bytes += move.elements() * size_of(copy.to_dtype);
    use({}, message);
  }

  void describe(const Collective& collective, Step& step) {
    step.through_nccl = !plan_.runtime.bare;
    use({.kind = Port::Kind::kCollective, .group = collective.group}, {Message::Kind::kCollective,
                                                                       collective.kind,
                                                                       timed_bytes(collective),
                                                                       collective.root,
                                                                       plan_.groups[collective.group].network_slowdown,
                                                                       {collective.dtype, collective.reduction}});
  }

  void describe(const Exchange& exchange, Step& step) {
    step.earliest = to_ticks(exchange.start_s);
    outline_.has_start_times |= step.earliest > 0;
    step.through_nccl =
        !plan_.runtime.bare && !exchange.delay_s && exchange.sends.size() + exchange.receives.size() > 0;
    peers_.clear();
    for (const Transfer& send : exchange.sends) peers_.push_back(send.peer);
    std::sort(peers_.begin(), peers_.end());
    Message message{.detail = std::unique(peers_.begin(), peers_.end()) - peers_.begin()};
    if (exchange.delay_s) message = {.kind = Message::Kind::kDelayedSend, .detail = to_ticks(*exchange.delay_s)};
    for (const Transfer& send : exchange.sends) {
      message.bytes = send.bytes;
      use({Port::Kind::kSend, exchange.relative, exchange.group, send.peer}, message);
    }
    for (const Transfer& receive : exchange.receives) {
      const Port port{Port::Kind::kReceive, exchange.relative, exchange.group, receive.peer};
      outline_.uses.push_back({number_of(ports_, port)});
    }
  }

  void describe(const Kernel& kernel, Step& step) const {
    step.kind = Step::Kind::kWork;
    step.seconds = planned_kernel_seconds(cluster_, plan_, kernel, kernel_space(program_, kernel));
  }

  void describe(const FileAccess& access, Step& /*step*/) {
    Message message{.kind = access.write ? Message::Kind::kWrite : Message::Kind::kRead,
                    .detail = std::ssize(access.ranges)};
    for (const FileAccess::Range& range : access.ranges) message.bytes += range.bytes;
    use({}, message);
  }

  void describe(const Call& call, Step& step) {
    step.kind = Step::Kind::kCall;
    step.routine = call.routine;
    called_.at(call.routine) = true;
  }

  static void describe(const Mark& /*mark*/, Step& /*step*/) {}

  const Plan& plan_;
  const Cluster& cluster_;
  const Program& program_;
  MessageNumbers& messages_;
  std::set<StreamId> in_turn_;  // with the compute stream
  std::map<Port, std::int32_t> ports_;
  std::map<StreamId, std::int32_t> streams_;
  std::vector<bool> called_;
  std::vector<std::int32_t> peers_;  // of the exchange at hand
  Outline outline_;
};

}  // namespace

Outlines outline_plan(const Plan& plan, const Cluster& cluster) {
  Outlines outlines;
  MessageNumbers messages;
  outlines.programs.reserve(plan.programs.size());
  for (const Program& program : plan.programs) {
    outlines.programs.push_back(Outliner(plan, cluster, program, messages).run());
  }
  outlines.messages = by_number(messages);
  return outlines;
}

}  // namespace meshwright::engine
