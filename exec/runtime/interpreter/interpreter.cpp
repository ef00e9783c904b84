#include "exec/runtime/interpreter/interpreter.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "exec/runtime/interpreter/first_use.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/plan/text.h"

namespace meshwright {
namespace {

constexpr std::chrono::milliseconds kLongestWait(20);
constexpr Nanoseconds kLongestHeadStart = 20'000'000;

std::string peers_text(const RankProgram& own, const Op& op) {
  std::set<Rank> peers;
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
    for (const Transfer& transfer : exchange->sends) peers.insert(own.membership.peer(*exchange, transfer, own.rank));
    for (const Transfer& transfer : exchange->receives)
      peers.insert(own.membership.peer(*exchange, transfer, own.rank));
  } else if (group_of(op) != kNone) {
    const std::vector<Rank>& members = own.membership.members(group_of(op), own.rank);
    peers.insert(members.begin(), members.end());
  }
  if (peers.empty()) return "";
  return fmt::format(" with rank{} {}", peers.size() == 1 ? "" : "s", format_ranges({peers.begin(), peers.end()}));
}

std::string op_position(const RankProgram& program, Section section, std::size_t index) {
  const Op& op = program.flat.ops(section)[index];
  const std::string label = label_text(program.plan, op.label);
  return fmt::format("op {}: {}{}{}", index, kind_of(op), peers_text(program, op),
                     label.empty() ? "" : " (" + label + ")");
}

}  // namespace

Interpreter::Interpreter(const RankProgram& program, const RankMemory& memory, BackendContext& context,
                         const std::vector<std::int64_t>& kernel_waits)
    : program_(program),
      context_(context),
      actions_(program, memory, context),
      anchor_(context.event(0)),
      start_(context.event(1)) {
  connect();
  context.peers().set_doing("preparing its ops");
  const Nanoseconds gap = kernel_waits.empty() ? 0 : gap_between_ops();
  auto next_wait = kernel_waits.begin();
  for (const Section section : kSections) {
    std::vector<Instruction>& instructions = sections_[static_cast<int>(section)];
    std::optional<RunTimeSizes>& sizes = sizes_[static_cast<int>(section)];
    if (kernel_waits.empty()) sizes.emplace(program, memory, context, section);
    for (const Op& op : program.flat.ops(section)) {
      const bool waits = std::holds_alternative<Kernel>(op.action) && next_wait != kernel_waits.end();
      const auto wait = waits ? std::optional(std::max<Nanoseconds>(0, *next_wait++ - gap)) : std::nullopt;
      const auto index = static_cast<OpIndex>(instructions.size());
      Actions::Action action = actions_.prepare(op, section, wait, sizes ? &*sizes : nullptr, index);
      instructions.push_back({std::move(action), context.stream(op.stream), context.event(2 + instructions.size())});
      context.peers().progress();
    }
  }
  if (context.is_addressable(Space::kDevice)) return;
  context.peers().set_doing("trying each form of collective and product once");
  rehearse_collectives(program, actions_, context);
  drain(context.stream(0));
  if (kernel_waits.empty()) rehearse_kernels(program, actions_, context, [this](MwStream* stream) { drain(stream); });
}

void Interpreter::connect() {
  for (const std::vector<Rank>& list : lists_to_join(program_)) context_.communicator(list);
  std::vector<Rank> all(program_.plan.ranks());
  if (all.size() == 1) return;
  std::iota(all.begin(), all.end(), 0);
  everyone_ = context_.communicator(all);
  std::byte* const token = context_.allocate(Space::kDevice, std::ssize(all));
  barrier_ = {MW_ALL_REDUCE, token, token, std::ssize(all), MW_UINT8, MW_SUM, 0};
  greet_peers(program_, context_);
  drain(context_.stream(0));
  const std::int64_t before = context_.received_bytes();
  enqueue_barrier();
  await(start_);
  barrier_bytes_ = context_.received_bytes() - before;
}

// A kernel's predicted time includes the gap that its launch leaves on the stream, and a delay leaves one of its own.
Nanoseconds Interpreter::gap_between_ops() {
  constexpr std::size_t kDelays = 15;
  MwStream* const stream = context_.stream(0);
  context_.call(&MwBackend::delay, kLongestHeadStart / 10, stream);
  for (std::size_t i = 0; i <= kDelays; ++i) {
    context_.call(&MwBackend::delay, 1, stream);
    context_.call(&MwBackend::record, context_.event(2 + i), stream);
  }
  drain(stream);
  std::vector<Nanoseconds> gaps;
  for (std::size_t i = 0; i < kDelays; ++i) gaps.push_back(elapsed(context_.event(2 + i), context_.event(3 + i)));
  std::sort(gaps.begin(), gaps.end());
  return gaps[kDelays / 2];
}

void Interpreter::drain(MwStream* stream) {
  context_.call(&MwBackend::record, start_, stream);
  await(start_);
  context_.peers().progress();
}

// The back end's own all-reduce lets ranks go more closely together than a message from the hub could.
void Interpreter::enqueue_barrier() {
  MwStream* const stream = context_.stream(0);
  const auto stamp = [](void* time) { *static_cast<std::atomic<Nanoseconds>*>(time) = nanoseconds_of(Clock::now()); };
  context_.call(&MwBackend::host_call, +stamp, &anchor_time_, stream);
  context_.call(&MwBackend::record, anchor_, stream);
  if (everyone_ != nullptr) context_.call(&MwBackend::collective, everyone_, &barrier_, stream);
  context_.call(&MwBackend::record, start_, stream);
}

SectionTimes Interpreter::run_as_planned() {
  const std::int64_t before = context_.received_bytes(), routed_before = actions_.routed_bytes();
  enqueue();
  const std::int64_t routed = actions_.routed_bytes() - routed_before;
  SectionTimes times{.origin = anchor_time_ + elapsed(anchor_, start_),
                     .received_bytes = context_.received_bytes() - before - barrier_bytes_ - routed,
                     .routed_bytes = routed};
  for (const Instruction& instruction : sections_[static_cast<int>(section_)]) {
    times.ends.push_back(elapsed(start_, instruction.end));
    times.length = std::max(times.length, times.ends.back());
  }
  if (const std::optional<RunTimeSizes>& sizes = sizes_[static_cast<int>(section_)])
    times.kernel_rows = sizes->kernel_totals();
  return times;
}

// As nccl-tests times a collective. The stream is first held for twice as long as the host last took to issue the run,
// so that no op of it waits for the host.
SectionTimes Interpreter::run_each_repeatedly() {
  MwStream* const stream = context_.stream(0);
  SectionTimes times;
  for (Instruction& instruction : sections_[static_cast<int>(section_)]) {
    const std::int32_t repeats = program_.plan.repeats.at(issued_);
    const std::int64_t before = context_.received_bytes();
    const Nanoseconds began = nanoseconds_of(Clock::now());
    context_.call(&MwBackend::delay, std::min(2 * instruction.issuing, kLongestHeadStart), stream);
    enqueue_barrier();
    for (std::int32_t i = 0; instruction.action && i < repeats; ++i) instruction.action(stream);
    context_.call(&MwBackend::record, instruction.end, stream);
    instruction.issuing = nanoseconds_of(Clock::now()) - began;
    ++issued_;
    await(instruction.end);
    context_.peers().progress();
    if (times.ends.empty()) times.origin = anchor_time_ + elapsed(anchor_, start_);
    times.received_bytes += (context_.received_bytes() - before - barrier_bytes_) / repeats;
    times.ends.push_back(times.length += elapsed(start_, instruction.end) / repeats);
  }
  return times;
}

void Interpreter::enqueue() {
  const std::vector<Op>& ops = program_.flat.ops(section_);
  const std::vector<Instruction>& instructions = sections_[static_cast<int>(section_)];
  std::map<MwStream*, MwEvent*> tails = {{context_.stream(0), start_}};
  const std::optional<RunTimeSizes>& sizes = sizes_[static_cast<int>(section_)];
  enqueue_barrier();
  for (; issued_ < ops.size(); ++issued_) {
    const Instruction& next = instructions[issued_];
    MwEvent*& tail = tails[next.stream];
    if (tail == nullptr) context_.call(&MwBackend::stream_wait, next.stream, start_);
    for (const OpIndex wait : ops[issued_].waits)
      context_.call(&MwBackend::stream_wait, next.stream, instructions[wait].end);
    for (const OpIndex writer : sizes ? sizes->awaited_by(static_cast<OpIndex>(issued_)) : std::vector<OpIndex>())
      await(instructions[writer].end);
    if (next.action) next.action(next.stream);
    if (sizes) sizes->fetch_after(static_cast<OpIndex>(issued_), next.stream);
    context_.call(&MwBackend::record, next.end, next.stream);
    tail = next.end;
    context_.peers().progress();
  }
  for (const auto& [stream, tail] : tails) await(tail);
}

void Interpreter::await(MwEvent* event) {
  for (std::int64_t file_bytes = actions_.file_bytes(); !context_.has_completed(event, kLongestWait);) {
    context_.call(&MwBackend::poll_errors);
    actions_.check_files();
    const std::size_t before = ended_;
    if (!name_.empty()) find_position();
    const bool moved = std::exchange(file_bytes, actions_.file_bytes()) != actions_.file_bytes() || ended_ > before;
    moved ? context_.peers().progress() : context_.peers().check();
  }
  context_.call(&MwBackend::poll_errors);
  actions_.check_files();
}

void Interpreter::find_position() {
  if (!context_.has_completed(start_)) {
    return context_.peers().set_doing(
        fmt::format("at the barrier before {}, with ranks 0-{}", name_, program_.plan.ranks() - 1));
  }
  const std::vector<Instruction>& instructions = sections_[static_cast<int>(section_)];
  while (ended_ < issued_ && context_.has_completed(instructions[ended_].end)) ++ended_;
  if (ended_ == instructions.size()) return context_.peers().set_doing("at the end of " + name_);
  context_.peers().set_doing(fmt::format("in {}, {}", name_, op_position(program_, section_, ended_)));
}

Nanoseconds Interpreter::elapsed(MwEvent* from, MwEvent* to) const {
  Nanoseconds span = 0;
  context_.call(&MwBackend::elapsed, from, to, &span);
  return span;
}

SectionTimes Interpreter::run(Section section, const std::string& name) {
  section_ = section;
  name_ = name;
  issued_ = ended_ = 0;
  // A peer may die before this rank has first looked where it is.
  const bool has_ops = !program_.flat.ops(section).empty();
  context_.peers().set_doing("in " + name + (has_ops ? ", at or after " + op_position(program_, section, 0) : ""));
  try {
    return section == Section::kStep && !program_.plan.repeats.empty() ? run_each_repeatedly() : run_as_planned();
  } catch (const std::exception&) {
    const std::exception_ptr cause = std::current_exception();
    try {
      find_position();
    } catch (const RunError&) {
      // A back end that has failed may not answer. The last position stands.
    }
    std::rethrow_exception(cause);
  }
}

}  // namespace meshwright
