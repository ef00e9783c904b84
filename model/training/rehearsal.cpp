#include "model/training/rehearsal.h"

#include "model/training/rank_program.h"

namespace meshwright::training {

Rehearsal rehearse(const StepContext& step_context, const Stages& stages, LayerLibrary& library, std::int32_t rank) {
  constexpr int kPhases = static_cast<int>(Phase::kBackwardWeight) + 1;
  Rehearsal rehearsal;
  Program& program = rehearsal.program;
  RankWork work{{step_context, stages, program, allocate_state(step_context, stages, library, rank, false, program)}};
  work.activations = place_activations(step_context, stages, work.state, rank);
  work.rehearsed = &rehearsal.routines;
  work.hooks = step_context.behaviour->open_step(work);
  rehearsal.slots = work.activations.slots;
  const auto first_slot = static_cast<BufferId>(program.buffers.size());
  for (const Slot& slot : rehearsal.slots)
    program.add_buffer({"", slot.bytes, slot.kind, Lifetime::kTransient, slot.space});

  OpList list(program, Section::kStep);
  work.hooks->begin(list);
  const std::vector<Action>& row = stages.schedule.rows[rank];
  const StepEdges edges(row);
  std::vector<std::int32_t> shared(static_cast<std::size_t>(stages.schedule.stages()) * kPhases, kNone);
  rehearsal.span_of.reserve(row.size());
  for (std::int32_t index = 0; index < std::ssize(row); ++index) {
    StagePass pass = edges.pass_of(row[index]);
    const bool written_out = work.hooks->is_written_out(pass);
    std::int32_t& known = shared[pass.stage * kPhases + static_cast<int>(pass.phase)];
    if (!written_out && known != kNone) {
      rehearsal.span_of.push_back(known);
      continue;
    }
    rehearsal.span_of.push_back(static_cast<std::int32_t>(rehearsal.spans.size()));
    if (!written_out) {
      known = rehearsal.span_of.back();
      pass = {pass.stage, pass.phase};
    }
    Rehearsal::Span& span = rehearsal.spans.emplace_back(Rehearsal::Span{index, written_out, list.add({Mark{}})});
    pass.address_of = [&](std::int32_t slot) {
      if (slot != kTokenSlot) span.slots.push_back(slot);
      return Address{first_slot + slot};
    };
    span.done = emit_pass(work, pass, list);
    span.end = static_cast<OpIndex>(program.ops().size());
  }
  end_step(work, {}, list);
  return rehearsal;
}

}  // namespace meshwright::training
