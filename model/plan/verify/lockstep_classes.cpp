#include "model/plan/verify/lockstep_classes.h"

#include <algorithm>
#include <map>
#include <set>

namespace meshwright::verification {
namespace {

using Signature = std::vector<std::int32_t>;

std::int32_t number_of(std::map<Signature, std::int32_t>& numbers, const Signature& signature) {
  return numbers.try_emplace(signature, numbers.size()).first->second;
}

// How a program communicates in one group.
struct GroupUse {
  std::set<std::int32_t> positions;
  std::set<std::int32_t> offsets;
};

std::map<GroupId, GroupUse> group_uses(const Program& program) {
  std::map<GroupId, GroupUse> uses;
  for (const auto& section : program.sections) {
    for (const Op& op : section) {
      if (const auto* collective = std::get_if<Collective>(&op.action)) uses[collective->group];
      const auto* exchange = std::get_if<Exchange>(&op.action);
      if (exchange == nullptr) continue;
      auto& peers = exchange->relative ? uses[exchange->group].offsets : uses[exchange->group].positions;
      for (const Transfer& send : exchange->sends) peers.insert(send.peer);
      for (const Transfer& receive : exchange->receives) peers.insert(receive.peer);
    }
  }
  return uses;
}

// For each group and list, a number for the classes in it.
Communicators number_memberships(const Plan& plan, const std::vector<std::int32_t>& classes) {
  std::map<Signature, std::int32_t> numbers;
  Communicators result;
  for (const Group& group : plan.groups) {
    result.emplace_back();
    for (const auto& list : group.lists) {
      Signature members;
      for (const Rank rank : list) members.push_back(classes[rank]);
      std::sort(members.begin(), members.end());
      result.back().push_back(number_of(numbers, members));
    }
  }
  return result;
}

}  // namespace

Communicators number_communicators(const Plan& plan) {
  std::map<Signature, std::int32_t> numbers;
  Communicators result;
  for (const Group& group : plan.groups) {
    result.emplace_back();
    for (const auto& list : group.lists) result.back().push_back(number_of(numbers, list));
  }
  return result;
}

std::vector<std::int32_t> lockstep_classes(const FlatPlan& flat, const Communicators& communicators) {
  const Plan& plan = flat.plan;
  std::vector<std::map<GroupId, GroupUse>> uses;
  for (std::size_t program = 0; program < plan.programs.size(); ++program) {
    uses.push_back(group_uses(flat.program(program)));
  }
  std::vector<std::int32_t> classes = plan.program_of_rank;
  for (std::size_t known = 0;;) {
    flat.cancel.check();
    const Communicators memberships = number_memberships(plan, classes);
    std::map<Signature, std::int32_t> numbers;
    std::vector<std::int32_t> refined(plan.ranks());
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      Signature signature{classes[rank]};
      std::map<std::int32_t, GroupId> first_with_communicator;
      for (const auto& [group, use] : uses[plan.program_of_rank[rank]]) {
        const Membership::Seat& seat = flat.membership.seat(group, rank);
        const auto& list = plan.groups[group].lists[seat.list];
        const auto size = std::ssize(list);
        signature.push_back(memberships[group][seat.list]);
        signature.push_back(first_with_communicator.try_emplace(communicators[group][seat.list], group).first->second);
        if (!use.positions.empty()) signature.push_back(seat.position);
        for (const std::int32_t position : use.positions) signature.push_back(classes[list[position]]);
        for (const std::int32_t offset : use.offsets) {
          signature.push_back(classes[list[(seat.position + offset % size + size) % size]]);
        }
      }
      refined[rank] = number_of(numbers, signature);
    }
    classes = std::move(refined);
    if (numbers.size() == known || numbers.size() == classes.size()) return classes;
    known = numbers.size();
  }
}

}  // namespace meshwright::verification
