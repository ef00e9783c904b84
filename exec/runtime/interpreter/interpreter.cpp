#include "exec/runtime/interpreter/interpreter.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/plan/text.h"

namespace meshwright {
namespace {

constexpr std::chrono::milliseconds kLongestWait(20);

GroupId group_of(const Op& op) {
  if (const auto* collective = std::get_if<Collective>(&op.action)) return collective->group;
  const auto* exchange = std::get_if<Exchange>(&op.action);
  return exchange != nullptr ? exchange->group : kNone;
}

std::set<GroupId> groups_used(const Program& program) {
  std::set<GroupId> groups;
  const auto note = [&](const std::vector<Op>& ops) {
    for (const Op& op : ops) groups.insert(group_of(op));
  };
  for (const std::vector<Op>& ops : program.sections) note(ops);
  for (const Routine& routine : program.routines) note(routine.ops);
  return groups;
}

// A rank that has no op on a group must still join its communicator, if another member has one.
std::set<std::vector<Rank>> lists_to_join(const RankProgram& own) {
  std::vector<std::set<GroupId>> used;
  for (const Program& program : own.plan.programs) used.push_back(groups_used(program));
  std::set<std::vector<Rank>> lists;
  for (GroupId group = 0; group < std::ssize(own.plan.groups); ++group) {
    if (own.membership.find(group, own.rank) == nullptr) continue;
    const std::vector<Rank>& members = own.membership.members(group, own.rank);
    const auto uses = [&](Rank member) { return used[own.plan.program_of_rank[member]].contains(group); };
    if (std::any_of(members.begin(), members.end(), uses)) lists.insert(members);
  }
  return lists;
}

/// The other members of one communicator that a rank ever sends to and receives from, by position.
struct Contacts {
  std::set<std::int32_t> targets, sources;
};

std::map<std::vector<Rank>, Contacts> contacts_of(const RankProgram& own) {
  std::map<std::vector<Rank>, Contacts> contacts;
  for (const std::vector<Op>& ops : own.flat.sections) {
    for (const Op& op : ops) {
      const auto* exchange = std::get_if<Exchange>(&op.action);
      if (exchange == nullptr) continue;
      const auto note = [&](const std::vector<Transfer>& transfers, std::set<std::int32_t> Contacts::*side) {
        for (const Transfer& transfer : transfers) {
          if (transfer.bytes == 0 || own.membership.peer(*exchange, transfer, own.rank) == own.rank) continue;
          Contacts& found = contacts[own.membership.members(exchange->group, own.rank)];
          (found.*side).insert(own.membership.peer_position(*exchange, transfer, own.rank));
        }
      };
      note(exchange->sends, &Contacts::targets);
      note(exchange->receives, &Contacts::sources);
    }
  }
  return contacts;
}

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
  auto next_wait = kernel_waits.begin();
  for (const Section section : kSections) {
    std::vector<Instruction>& instructions = sections_[static_cast<int>(section)];
    for (const Op& op : program.flat.ops(section)) {
      const bool waits = std::holds_alternative<Kernel>(op.action) && next_wait != kernel_waits.end();
      Actions::Action action = actions_.prepare(op, section, waits ? std::optional(*next_wait++) : std::nullopt);
      instructions.push_back({std::move(action), context.stream(op.stream), context.event(2 + instructions.size())});
      context.peers().progress();
    }
  }
}

// The order of a std::set is the same on all ranks, so no two wait for each other in different communicators.
void Interpreter::connect() {
  for (const std::vector<Rank>& list : lists_to_join(program_)) context_.communicator(list);
  std::vector<Rank> all(program_.plan.ranks());
  if (all.size() == 1) return;
  std::iota(all.begin(), all.end(), 0);
  everyone_ = context_.communicator(all);
  std::byte* const token = context_.allocate(Space::kDevice, std::ssize(all));
  barrier_ = {MW_ALL_REDUCE, token, token, std::ssize(all), MW_UINT8, MW_SUM, 0};
  name_ = "set-up";
  greet_peers();
  const std::int64_t before = context_.received_bytes();
  enqueue_barrier();
  await(start_);
  barrier_bytes_ = context_.received_bytes() - before;
}

// NCCL connects two ranks at their first message, which is slow, and deadlocks unless both sides group their first
// messages alike. So one exchange a communicator sends a byte along every path that the plan uses.
void Interpreter::greet_peers() {
  MwStream* const stream = context_.stream(0);
  for (const auto& [members, contacts] : contacts_of(program_)) {
    std::byte* next = context_.allocate(Space::kDevice, std::ssize(contacts.targets) + std::ssize(contacts.sources));
    std::vector<MwTransfer> sends, receives;
    for (const std::int32_t peer : contacts.targets) sends.push_back({peer, next++, 1});
    for (const std::int32_t peer : contacts.sources) receives.push_back({peer, next++, 1});
    const MwExchange greeting{sends.data(), std::ssize(sends), receives.data(), std::ssize(receives)};
    context_.call(&MwBackend::exchange, context_.communicator(members), &greeting, stream);
    context_.peers().progress();
  }
  context_.call(&MwBackend::record, start_, stream);
  await(start_);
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

void Interpreter::enqueue() {
  const std::vector<Op>& ops = program_.flat.ops(section_);
  const std::vector<Instruction>& instructions = sections_[static_cast<int>(section_)];
  std::map<MwStream*, MwEvent*> tails = {{context_.stream(0), start_}};
  enqueue_barrier();
  for (; issued_ < ops.size(); ++issued_) {
    const Instruction& next = instructions[issued_];
    MwEvent*& tail = tails[next.stream];
    if (tail == nullptr) context_.call(&MwBackend::stream_wait, next.stream, start_);
    for (const OpIndex wait : ops[issued_].waits)
      context_.call(&MwBackend::stream_wait, next.stream, instructions[wait].end);
    if (next.action) next.action(next.stream);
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
    find_position();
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
  const std::int64_t before = context_.received_bytes();
  try {
    enqueue();
  } catch (const std::exception&) {
    const std::exception_ptr cause = std::current_exception();
    try {
      find_position();
    } catch (const RunError&) {
      // A back end that has failed may not answer. The last position stands.
    }
    std::rethrow_exception(cause);
  }
  SectionTimes times{.origin = anchor_time_ + elapsed(anchor_, start_),
                     .received_bytes = context_.received_bytes() - before - barrier_bytes_};
  for (const Instruction& instruction : sections_[static_cast<int>(section)]) {
    times.ends.push_back(elapsed(start_, instruction.end));
    times.length = std::max(times.length, times.ends.back());
  }
  return times;
}

}  // namespace meshwright
