#pragma once

#include <cstdint>
#include <vector>

#include "model/plan/plan.h"

namespace meshwright {

/// Answers, for one rank, what a shared program leaves to its coordinates. The plan must outlive it.
class Membership {
 public:
  struct Seat {
    GroupId group = kNone;
    std::int32_t list = kNone;  // into Group::lists
    std::int32_t position = kNone;
  };

  explicit Membership(const Plan& plan);

  /// Null if the rank is in none of the group's lists.
  const Seat* find(GroupId group, Rank rank) const;
  /// These throw InputError if the rank is not in the group.
  const Seat& seat(GroupId group, Rank rank) const;
  const std::vector<Rank>& members(GroupId group, Rank rank) const;
  std::int32_t peer_position(const Exchange& exchange, const Transfer& transfer, Rank rank) const;
  Rank peer(const Exchange& exchange, const Transfer& transfer, Rank rank) const;

  /// The value of a shift of `program`, which is the rank's own or its flattened form; 0 for kNone.
  std::int64_t shift(const Program& program, ShiftId shift, Rank rank) const;
  std::int64_t offset(const Program& program, const Address& address, Rank rank) const {
    return address.offset + shift(program, address.shift, rank);
  }
  TensorId tensor(const Program& program, const Binding& binding, Rank rank) const {
    return static_cast<TensorId>(binding.tensor + shift(program, binding.tensor_shift, rank));
  }
  Region region(const Program& program, const Binding& binding, Rank rank) const;

 private:
  const Plan* plan_;
  std::vector<Seat> seats_;         // by rank, then group
  std::vector<std::size_t> first_;  // a rank's first seat
};

}  // namespace meshwright
