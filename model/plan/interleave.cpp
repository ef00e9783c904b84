#include "model/plan/interleave.h"

#include "model/plan/flatten.h"

namespace meshwright {

RoutineId interleave(Program& program, const std::array<Strand, 2>& strands, StreamId side) {
  // Each routine is expanded as a section of its own, with transient buffers standing for the new parameters.
  Program apart{.buffers = program.buffers, .shifts = program.shifts, .routines = program.routines};
  Routine both{.name = program.routines[strands[0].routine].name + "+" + program.routines[strands[1].routine].name};
  for (std::size_t i = 0; i < strands.size(); ++i) {
    Call call{strands[i].routine};
    for (const BufferId parameter : program.routines[call.routine].parameters) {
      Buffer buffer = program.buffers[parameter];
      both.parameters.push_back(program.add_buffer(buffer));
      buffer.lifetime = Lifetime::kTransient;
      call.arguments.push_back({apart.add_buffer(std::move(buffer))});
    }
    apart.sections[i].push_back({.action = std::move(call), .label = strands[i].label});
  }
  Program flat = flatten(apart);
  program.shifts = std::move(flat.shifts);
  for (std::size_t local = program.buffers.size(); local < flat.buffers.size(); ++local) {
    flat.buffers[local].lifetime = Lifetime::kLocal;
    program.add_buffer(std::move(flat.buffers[local]));
  }

  std::array<std::vector<OpIndex>, 2> places;
  for (std::size_t turn = 0; both.ops.size() < flat.sections[0].size() + flat.sections[1].size(); turn = 1 - turn) {
    std::vector<Op>& ops = flat.sections[turn];
    for (bool sent = false; places[turn].size() < ops.size();) {
      Op& op = ops[places[turn].size()];
      if (sent && op.stream != side) break;
      sent = op.stream == side;
      for (OpIndex& wait : op.waits) wait = places[turn][wait];
      op.label.microbatch_offset = strands[turn].label.microbatch_offset;
      places[turn].push_back(static_cast<OpIndex>(both.ops.size()));
      both.ops.push_back(std::move(op));
    }
  }
  program.routines.push_back(std::move(both));
  return static_cast<RoutineId>(program.routines.size()) - 1;
}

}  // namespace meshwright
