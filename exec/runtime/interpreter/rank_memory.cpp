#include "exec/runtime/interpreter/rank_memory.h"

#include <algorithm>

#include "model/plan/flatten.h"

namespace meshwright {

RankProgram::RankProgram(const Plan& whole, Rank own_rank)
    : plan(whole), rank(own_rank), membership(whole), flat(flatten(whole.program_of(own_rank))), arena(lay_out(flat)) {}

std::vector<BoundRegion> bound_regions(const Plan& plan, const Membership& membership, Rank rank,
                                       std::initializer_list<Binding::Role> roles) {
  const Program& program = plan.program_of(rank);
  std::vector<BoundRegion> regions;
  for (const Binding& binding : program.bindings) {
    if (std::find(roles.begin(), roles.end(), binding.role) == roles.end()) continue;
    const TensorId id = membership.tensor(program, binding, rank);
    BoundRegion bound{&plan.tensors[id], &binding, membership.region(program, binding, rank), {}, id};
    bound.held.size = elements(local_shape(bound.region));
    if (binding.clipped) {
      const std::int64_t size = size_of(binding.dtype), offset = membership.offset(program, binding.at, rank);
      const std::int64_t first = std::clamp<std::int64_t>((size - 1 - offset) / size, 0, bound.held.size);
      const std::int64_t end =
          std::clamp((program.buffers[binding.at.buffer].bytes - offset) / size, first, bound.held.size);
      bound.held = {first, end - first};
    }
    regions.push_back(std::move(bound));
  }
  return regions;
}

RankMemory::RankMemory(const RankProgram& program, BackendContext& context)
    : program_(program),
      context_(context),
      blocks_{context.allocate(Space::kDevice, program.arena.bytes[0]),
              context.allocate(Space::kHost, program.arena.bytes[1])} {}

std::byte* RankMemory::pointer(const Address& address, Section section) const {
  if (address.buffer == kNone) return nullptr;
  return blocks_[static_cast<int>(space_of(address))] +
         (program_.arena.offsets[static_cast<int>(section)][address.buffer] +
          program_.membership.offset(program_.flat, address, program_.rank));
}

void RankMemory::read(const Address& from, std::int64_t bytes, void* to) const {
  if (bytes == 0) return;
  if (context_.is_addressable(space_of(from))) {
    std::memcpy(to, pointer(from), bytes);
  } else {
    context_.call(&MwBackend::download, to, pointer(from), bytes);
  }
  context_.peers().progress();
}

void RankMemory::write(const Address& to, std::int64_t bytes, const std::function<void(std::byte*)>& produce) const {
  if (bytes == 0) return;
  if (context_.is_addressable(space_of(to))) {
    produce(pointer(to));
  } else {
    std::vector<std::byte> staged(bytes);
    produce(staged.data());
    context_.call(&MwBackend::upload, pointer(to), staged.data(), bytes);
  }
  context_.peers().progress();
}

}  // namespace meshwright
