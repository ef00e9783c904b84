#include "model/plan/traffic.h"

#include <algorithm>
#include <map>

#include "model/base/rounding.h"
#include "model/plan/membership.h"
#include "model/plan/program_ranks.h"

namespace meshwright {
namespace {

// How often a step runs each op that communicates, without expanding any call.
std::vector<std::pair<const Op*, std::int64_t>> communication(const Program& program) {
  std::vector<std::pair<const Op*, std::int64_t>> found;
  std::vector<std::int64_t> calls(program.routines.size());
  const auto count = [&](const std::vector<Op>& ops, std::int64_t times) {
    for (const Op& op : ops) {
      if (const auto* call = std::get_if<Call>(&op.action)) calls[call->routine] += times;
      if (std::holds_alternative<Collective>(op.action) || std::holds_alternative<Exchange>(op.action)) {
        found.emplace_back(&op, times);
      }
    }
  };
  count(program.ops(), 1);
  for (auto routine = std::ssize(program.routines) - 1; routine >= 0; --routine) {
    if (calls[routine] > 0) count(program.routines[routine].ops, calls[routine]);
  }
  return found;
}

// What a program receives: the same on all its ranks, but for those that sit at certain positions.
struct Receipts {
  std::int64_t everywhere = 0;
  std::int64_t routed = 0;
  std::map<std::pair<GroupId, std::int32_t>, std::int64_t> extra_at;
};

Receipts receipts_of(const Plan& plan, const Program& program) {
  Receipts receipts;
  for (const auto& [op, times] : communication(program)) {
    if (const auto* collective = std::get_if<Collective>(&op->action)) {
      const auto members = std::ssize(plan.groups[collective->group].lists.front());
      // In a plan without real kernels, it moves just what is expected.
      if (collective->ragged && plan.timed_only.empty()) {
        receipts.routed += times * received_bytes(*collective, members, 0);
        continue;
      }
      const std::int64_t root = collective->root, usual = received_bytes(*collective, members, (root + 2) % members);
      receipts.everywhere += times * usual;
      for (std::int64_t step = 0; step < std::min<std::int64_t>(2, members); ++step) {
        const auto position = static_cast<std::int32_t>((root + step) % members);
        const std::int64_t extra = received_bytes(*collective, members, position) - usual;
        if (extra != 0) receipts.extra_at[{collective->group, position}] += times * extra;
      }
      continue;
    }
    const auto& exchange = std::get<Exchange>(op->action);
    const auto members = std::ssize(plan.groups[exchange.group].lists.front());
    for (const Transfer& transfer : exchange.receives) {
      if (!exchange.relative || transfer.peer % members != 0) receipts.everywhere += times * transfer.bytes;
      if (!exchange.relative) receipts.extra_at[{exchange.group, transfer.peer}] -= times * transfer.bytes;
    }
  }
  return receipts;
}

}  // namespace

std::int64_t received_bytes(const Collective& collective, std::int64_t members, std::int64_t position) {
  const std::int64_t bytes = collective.count * size_of(collective.dtype);
  const auto share_of_others = [&](std::int64_t total) { return total - divide_up(total, members); };
  switch (collective.kind) {
    case CollectiveKind::kAllReduce:
      return share_of_others(2 * bytes);
    case CollectiveKind::kBroadcast:
      return position == collective.root ? 0 : bytes;
    case CollectiveKind::kReduce:  // a chain that starts just after the root
      return position == (collective.root + 1) % members ? 0 : bytes;
    default:
      return share_of_others(bytes);
  }
}

std::vector<std::int64_t> received_bytes(const Plan& plan) {
  const Membership membership(plan);
  const std::vector<std::vector<Rank>> ranks_of = ranks_by_program(plan);
  std::vector<std::int64_t> bytes(plan.ranks());
  for (std::size_t program = 0; program < plan.programs.size(); ++program) {
    const Receipts receipts = receipts_of(plan, plan.programs[program]);
    for (const Rank rank : ranks_of[program]) {
      bytes[rank] = receipts.everywhere;
      for (const auto& [place, extra] : receipts.extra_at) {
        if (membership.seat(place.first, rank).position == place.second) bytes[rank] += extra;
      }
    }
  }
  return bytes;
}

std::int64_t most_routed_bytes(const Plan& plan) {
  std::int64_t most = 0;
  for (const Program& program : plan.programs) most = std::max(most, receipts_of(plan, program).routed);
  return most;
}

std::int64_t most_received_bytes(const Plan& plan) {
  const std::vector<std::int64_t> received = received_bytes(plan);
  return *std::max_element(received.begin(), received.end());
}

}  // namespace meshwright
