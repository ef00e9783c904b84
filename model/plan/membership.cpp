#include "model/plan/membership.h"

#include <algorithm>
#include <numeric>

#include "model/base/error.h"

namespace meshwright {

Membership::Membership(const Plan& plan) : plan_(&plan), first_(plan.ranks() + 1) {
  for (const Group& group : plan.groups) {
    for (const auto& list : group.lists) {
      for (const Rank rank : list) {
        if (rank < 0 || rank >= plan.ranks()) {
          throw InputError("group {} names rank {}, but the plan has {} ranks", group.name, rank, plan.ranks());
        }
        ++first_[rank + 1];
      }
    }
  }
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
  seats_.resize(first_.back());
  std::vector<std::size_t> next = first_;
  for (GroupId group = 0; group < std::ssize(plan.groups); ++group) {
    const auto& lists = plan.groups[group].lists;
    for (std::int32_t list = 0; list < std::ssize(lists); ++list) {
      for (std::int32_t at = 0; at < std::ssize(lists[list]); ++at) seats_[next[lists[list][at]]++] = {group, list, at};
    }
  }
}

const Membership::Seat* Membership::find(GroupId group, Rank rank) const {
  const Seat* end = seats_.data() + first_[rank + 1];
  const Seat* found =
      std::partition_point(seats_.data() + first_[rank], end, [&](const Seat& seat) { return seat.group < group; });
  return found != end && found->group == group ? found : nullptr;
}

const Membership::Seat& Membership::seat(GroupId group, Rank rank) const {
  const Seat* found = find(group, rank);
  if (found == nullptr) throw InputError("rank {} uses group {}, of which it is no member", rank, group);
  return *found;
}

const std::vector<Rank>& Membership::members(GroupId group, Rank rank) const {
  const std::int32_t list = seat(group, rank).list;
  return plan_->groups[group].lists[list];
}

std::int32_t Membership::peer_position(const Exchange& exchange, const Transfer& transfer, Rank rank) const {
  if (!exchange.relative) return transfer.peer;
  const auto size = static_cast<std::int32_t>(members(exchange.group, rank).size());
  return (seat(exchange.group, rank).position + transfer.peer % size + size) % size;
}

Rank Membership::peer(const Exchange& exchange, const Transfer& transfer, Rank rank) const {
  return members(exchange.group, rank)[peer_position(exchange, transfer, rank)];
}

std::int64_t Membership::shift(const Program& program, ShiftId shift, Rank rank) const {
  std::int64_t sum = 0;
  if (shift == kNone) return sum;
  for (const Shift::Term& term : program.shifts[shift].terms) sum += term.stride * seat(term.group, rank).position;
  return sum;
}

Region Membership::region(const Program& program, const Binding& binding, Rank rank) const {
  Region region = binding.region;
  for (std::size_t dim = 0; dim < binding.region_shifts.size(); ++dim) {
    for (Interval& interval : region[dim]) interval.start += shift(program, binding.region_shifts[dim], rank);
  }
  return region;
}

}  // namespace meshwright
