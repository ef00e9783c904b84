#include "model/plan/interleave.h"

#include "model/plan/flatten.h"

namespace meshwright {
namespace {

/// Moves a strand's ops into the routine that both share.
struct StrandMover {
  std::vector<Op> ops;
  std::int16_t microbatch_offset = 0;
  std::vector<Op>& shared;
  std::vector<OpIndex> places;

  const Op* next() const { return places.size() < ops.size() ? &ops[places.size()] : nullptr; }

  void take() {
    Op& op = ops[places.size()];
    for (OpIndex& wait : op.waits) wait = places[wait];
    op.label.microbatch_offset = microbatch_offset;
    places.push_back(static_cast<OpIndex>(shared.size()));
    shared.push_back(std::move(op));
  }
};

}  // namespace

RoutineId interleave(Program& program, const std::array<Strand, 2>& strands, StreamId side) {
  Routine both{.name = program.routines[strands[0].routine].name + "+" + program.routines[strands[1].routine].name};
  const auto expand = [&](const Strand& strand) {
    Call call{strand.routine};
    for (const BufferId parameter : program.routines[strand.routine].parameters) {
      both.parameters.push_back(program.add_buffer(program.buffers[parameter]));
      call.arguments.push_back({both.parameters.back()});
    }
    return StrandMover{inline_call(program, call, strand.label), strand.label.microbatch_offset, both.ops};
  };
  StrandMover first = expand(strands[0]), second = expand(strands[1]);
  both.ops.reserve(first.ops.size() + second.ops.size());
  take_turns(std::move(first), std::move(second), side);
  program.routines.push_back(std::move(both));
  return static_cast<RoutineId>(program.routines.size()) - 1;
}

}  // namespace meshwright
