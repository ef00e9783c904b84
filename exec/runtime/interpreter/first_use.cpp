#include "exec/runtime/interpreter/first_use.h"

#include <algorithm>
#include <numeric>

namespace meshwright {
namespace {

std::set<GroupId> groups_used(const Program& program) {
  std::set<GroupId> groups;
  const auto note = [&](const std::vector<Op>& ops) {
    for (const Op& op : ops) groups.insert(group_of(op));
  };
  for (const std::vector<Op>& ops : program.sections) note(ops);
  for (const Routine& routine : program.routines) note(routine.ops);
  return groups;
}

/// The members of one communicator that a rank ever sends to and receives from, by position.
struct Contacts {
  std::set<std::int32_t> targets, sources;
};

std::map<std::vector<Rank>, Contacts> contacts_of(const RankProgram& own) {
  std::map<std::vector<Rank>, Contacts> contacts;
  for (const std::vector<Op>& ops : own.flat.sections) {
    for (const Op& op : ops) {
      // A ragged all-to-all becomes sends and receives, between any two members.
      if (const auto* collective = std::get_if<Collective>(&op.action); collective != nullptr && collective->ragged) {
        const std::vector<Rank>& members = own.membership.members(collective->group, own.rank);
        for (std::int32_t position = 0; position < std::ssize(members) && members.size() > 1; ++position) {
          contacts[members].targets.insert(position);
          contacts[members].sources.insert(position);
        }
      }
      const auto* exchange = std::get_if<Exchange>(&op.action);
      if (exchange == nullptr) continue;
      const auto note = [&](const std::vector<Transfer>& transfers, std::set<std::int32_t> Contacts::*side) {
        for (const Transfer& transfer : transfers) {
          if (transfer.bytes == 0) continue;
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

Copy clearing_outputs(const Kernel& kernel) {
  Copy copy{.fill = 0};
  for (const Operand& operand : kernel.operands) {
    if (operand.access != Access::kRead) copy.moves.push_back({.to = operand.at, .run = operand.bytes});
  }
  return copy;
}

}  // namespace

GroupId group_of(const Op& op) {
  if (const auto* collective = std::get_if<Collective>(&op.action)) return collective->group;
  const auto* exchange = std::get_if<Exchange>(&op.action);
  return exchange != nullptr ? exchange->group : kNone;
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
  std::vector<Rank> all(own.plan.ranks());
  std::iota(all.begin(), all.end(), 0);
  if (all.size() > 1) lists.insert(std::move(all));
  return lists;
}

void greet_peers(const RankProgram& own, BackendContext& context) {
  for (const auto& [members, contacts] : contacts_of(own)) {
    std::byte* next = context.allocate(Space::kDevice, std::ssize(contacts.targets) + std::ssize(contacts.sources));
    std::vector<MwTransfer> sends, receives;
    for (const std::int32_t peer : contacts.targets) sends.push_back({peer, next++, 1});
    for (const std::int32_t peer : contacts.sources) receives.push_back({peer, next++, 1});
    const MwExchange greeting{sends.data(), std::ssize(sends), receives.data(), std::ssize(receives)};
    context.call(&MwBackend::exchange, context.communicator(members), &greeting, context.stream(0));
    context.peers().progress();
  }
}

void rehearse_collectives(const RankProgram& own, Actions& actions, BackendContext& context) {
  using Form = std::tuple<CollectiveKind, std::int64_t, DType, Reduction, std::int32_t>;
  std::map<std::vector<Rank>, std::map<Form, std::pair<const Op*, Section>>> firsts;
  for (const Section section : kSections) {
    for (const Op& op : own.flat.ops(section)) {
      const auto* of = std::get_if<Collective>(&op.action);
      if (of == nullptr || of->ragged) continue;
      const Form form{of->kind, of->count, of->dtype, of->reduction, of->root};
      firsts[own.membership.members(of->group, own.rank)].try_emplace(form, &op, section);
    }
  }
  for (const auto& [members, forms] : firsts) {
    for (const auto& [form, first] : forms) {
      if (const Actions::Action action = actions.prepare(*first.first, first.second, {})) action(context.stream(0));
      context.peers().progress();
    }
  }
}

void rehearse_kernels(const RankProgram& own, Actions& actions, BackendContext& context,
                      const std::function<void(MwStream*)>& drain) {
  std::set<std::tuple<StreamId, std::string_view, std::vector<std::int64_t>>> seen;
  for (const Section section : kSections) {
    for (const Op& op : own.flat.ops(section)) {
      const auto* kernel = std::get_if<Kernel>(&op.action);
      if (kernel == nullptr || kernel->work.kind == Work::Kind::kMemory) continue;
      std::vector<std::int64_t> form;
      for (const Index& integer : kernel->integers) form.push_back(integer.value);
      for (const Operand& operand : kernel->operands) {
        form.insert(form.end(), {static_cast<int>(operand.dtype), static_cast<int>(operand.access)});
      }
      if (!seen.emplace(op.stream, kernel->name, std::move(form)).second) continue;
      for (const Op& step : {op, Op{clearing_outputs(*kernel)}}) {
        if (const Actions::Action action = actions.prepare(step, section, {})) action(context.stream(op.stream));
      }
      drain(context.stream(op.stream));
    }
  }
}

}  // namespace meshwright
