#include "exec/runtime/rank/rank_run.h"

#include <algorithm>

#include "exec/runtime/rank/serve.h"
#include "model/base/error.h"
#include "model/plan/serialize.h"

namespace meshwright {
namespace {

using Role = Binding::Role;

// For each op, the op of this rank that it waited for last. Only ends are timed: an op starts when that one has ended.
std::vector<OpIndex> causes_of(const std::vector<Op>& ops, const std::vector<Nanoseconds>& ends) {
  std::vector<OpIndex> causes;
  std::map<StreamId, OpIndex> tails;
  for (const Op& op : ops) {
    OpIndex& tail = tails.try_emplace(op.stream, kNone).first->second;
    OpIndex cause = std::exchange(tail, static_cast<OpIndex>(causes.size()));
    for (const OpIndex wait : op.waits) {
      if (cause == kNone || ends[wait] > ends[cause]) cause = wait;
    }
    causes.push_back(cause);
  }
  return causes;
}

Nanoseconds start_of(std::size_t op, const std::vector<OpIndex>& causes, const std::vector<Nanoseconds>& ends) {
  return std::min(ends[op], causes[op] == kNone ? 0 : ends[causes[op]]);
}

}  // namespace

RankRun::RankRun(const Value& request, Peers& peers)
    : peers_(peers),
      plan_(plan_from_json(request["plan"].text(), {.name = "the plan"})),
      timed_(request.contains("kernel_waits")),
      program_(plan_, peers.rank()),
      values_(program_, request["input_folder"].text()) {
  if (timed_)
    kernel_waits_ = unpack<std::int64_t>(request["kernel_waits"].items().at(plan_.program_of_rank[peers.rank()]));
}

std::vector<BoundRegion> RankRun::regions(std::initializer_list<Role> roles) const {
  return timed_ ? std::vector<BoundRegion>() : bound_regions(plan_, program_.membership, program_.rank, roles);
}

void RankRun::lend_to(ServiceCall& call) {
  call.plan = &plan_;
  call.program = &program_;
  call.memory = memory_ ? &*memory_ : nullptr;
  call.values = &values_;
}

void RankRun::require_kernels(const BackendLibrary& library) const {
  for (const std::vector<Op>& ops : program_.flat.sections) {
    for (const Op& op : ops) {
      const auto* kernel = std::get_if<Kernel>(&op.action);
      if (kernel == nullptr || timed_) continue;
      const auto space = static_cast<MwSpace>(kernel_space(program_.flat, *kernel));
      if (library.calls->has_kernel != nullptr && library.calls->has_kernel(kernel->name.c_str(), space) != 0) continue;
      throw InputError("the {} back end has no kernel named {}; --compute timed runs the plan without its arithmetic",
                       library.name, kernel->name);
    }
  }
}

void RankRun::allocate(BackendContext& context) {
  peers_.set_doing("allocating its memory");
  memory_.emplace(program_, context);
}

void RankRun::connect(BackendContext& context) { interpreter_.emplace(program_, *memory_, context, kernel_waits_); }

void RankRun::load() {
  for (const BoundRegion& input : regions({Role::kInput, Role::kState})) {
    peers_.set_doing("filling " + input.tensor->name);
    values_.fill(input, *memory_);
  }
}

void RankRun::set_up() { interpreter_->run(Section::kSetup, "set-up"); }

Value RankRun::step_outputs(const std::vector<BoundRegion>& outputs) const {
  Value list = Value::list();
  for (const BoundRegion& output : outputs) {
    const Binding& binding = *output.binding;
    std::vector<std::byte> raw(output.held.size * size_of(binding.dtype));
    memory_->read(binding.at + output.held.start * size_of(binding.dtype), std::ssize(raw), raw.data());
    list.push(pack(to_numbers(raw.data(), binding.dtype, output.held.size)));
  }
  return list;
}

std::int64_t RankRun::steps(std::int64_t warm_ups, std::int64_t count) {
  const std::vector<BoundRegion> inputs = regions({Role::kStepInput}), outputs = regions({Role::kStepOutput});
  const std::int64_t first = plan_.stepping.first_step;
  // The last step's inputs come first, so that a file with too few is refused before any step is taken.
  for (const BoundRegion& input : inputs) values_.fill(input, *memory_, first + count - 1);
  for (std::int64_t step = -warm_ups; step < count; ++step) {
    for (const BoundRegion& input : inputs) values_.fill(input, *memory_, first + std::max<std::int64_t>(step, 0));
    SectionTimes times =
        interpreter_->run(Section::kStep, step < 0 ? "a warm-up step" : fmt::format("step {}", step + 1));
    peers_.progress();
    if (step < 0) continue;
    peers_.send(RankMessage::Kind::kNews,
                Value::map({{"step", step}, {"nanoseconds", times.length}, {"outputs", step_outputs(outputs)}}));
    last_steps_.push_back(std::move(times));
    if (std::ssize(last_steps_) > kTracedSteps) last_steps_.pop_front();
  }
  steps_ = count;
  return last_steps_.back().received_bytes;
}

void RankRun::finish() { interpreter_->run(Section::kFinish, "the finish"); }

Value RankRun::trace(std::int64_t step) const {
  const std::vector<Op>& ops = program_.flat.ops();
  std::vector<std::vector<OpIndex>> causes;
  for (const SectionTimes& times : last_steps_) causes.push_back(causes_of(ops, times.ends));
  const std::size_t chosen = last_steps_.size() - (steps_ - step);
  const SectionTimes& times = last_steps_.at(chosen);
  std::vector<Nanoseconds> starts, spreads, lengths(last_steps_.size());
  for (std::size_t op = 0; op < ops.size(); ++op) {
    starts.push_back(start_of(op, causes[chosen], times.ends));
    for (std::size_t i = 0; i < lengths.size(); ++i)
      lengths[i] = last_steps_[i].ends[op] - start_of(op, causes[i], last_steps_[i].ends);
    std::sort(lengths.begin(), lengths.end());
    spreads.push_back(lengths[lengths.size() - 1 - lengths.size() / 4] - lengths[lengths.size() / 4]);
  }
  return Value::map({{"origin", times.origin},
                     {"start", pack(starts)},
                     {"end", pack(times.ends)},
                     {"cause", pack(causes[chosen])},
                     {"spread", pack(spreads)},
                     {"routed_bytes", times.routed_bytes},
                     {"kernel_rows", pack(times.kernel_rows)}});
}

}  // namespace meshwright
