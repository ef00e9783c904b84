#pragma once

#include <cstddef>
#include <functional>

#include "exec/runtime/interpreter/arena.h"
#include "exec/runtime/interpreter/context.h"
#include "model/plan/kernel_space.h"
#include "model/plan/membership.h"

namespace meshwright {

/// One rank's share of a plan, flattened and laid out. The plan must outlive it.
struct RankProgram {
  RankProgram(const Plan& whole, Rank own_rank);

  const Plan& plan;
  const Rank rank;
  const Membership membership;
  Program flat;
  Arena arena;
};

/// What a binding holds on one rank.
struct BoundRegion {
  const Tensor* tensor = nullptr;
  const Binding* binding = nullptr;
  Region region;
  /// Of the region's elements, counted row-major: all of them, unless the binding is clipped.
  Interval held;
  /// Of `tensor`: the binding's, shifted for this rank.
  TensorId id = kNone;
};

/// The rank's bindings with one of these roles, in the program's order.
std::vector<BoundRegion> bound_regions(const Plan& plan, const Membership& membership, Rank rank,
                                       std::initializer_list<Binding::Role> roles);

/// The memory of one rank's program. Read and write it only while no section runs.
class RankMemory {
 public:
  RankMemory(const RankProgram& program, BackendContext& context);

  /// Null for an address that names no buffer. A persistent buffer has one place in all sections.
  std::byte* pointer(const Address& address, Section section = Section::kSetup) const;
  Space space_of(const Address& address) const { return program_.flat.buffers[address.buffer].space; }

  void read(const Address& from, std::int64_t bytes, void* to) const;
  /// `produce` fills the bytes: in place, where the host can reach them.
  void write(const Address& to, std::int64_t bytes, const std::function<void(std::byte*)>& produce) const;

 private:
  const RankProgram& program_;
  BackendContext& context_;
  std::array<std::byte*, 2> blocks_;
};

}  // namespace meshwright
