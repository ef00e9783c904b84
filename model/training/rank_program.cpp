#include "model/training/rank_program.h"

#include <algorithm>

#include "model/plan/interleave.h"
#include "model/plan/kernels.h"
#include "model/training/state/optimizer.h"

namespace meshwright::training {
namespace {

bool gives_weight_gradient(const Action& action) {
  return action.phase == Phase::kBackward || action.phase == Phase::kBackwardWeight;
}

/// A pass is a call of its stage's routine, unless the step's hooks want it written out.
class StepEmitter {
 public:
  StepEmitter(RankWork& work, const PipelinePlace& place)
      : work_(work),
        step_context_(work.step_context),
        place_(place),
        row_(work.stages.schedule.rows[place.rank]),
        list_(work.program, Section::kStep),
        buffers_(work.activations.slots.size() * work.stages.schedule.microbatches, kNone) {}

  void emit() {
    work_.hooks->begin(list_);
    const StageWork hooks{
        [this](const Action& action, const std::vector<OpIndex>& arrivals) { return compute(action, arrivals); },
        [this](const Message& message) { return payload(message); }, std::nullopt,
        [this](const Action& forward, const Action& backward, const std::vector<OpIndex>& arrivals) {
          return compute_pair(forward, backward, arrivals);
        }};
    place_.emitter.emit(row_, place_.rank, place_.order, hooks, work_.program.ops());
    end_step(work_, place_.tied, list_);
  }

 private:
  struct StageRoutine {
    RoutineId id = kNone;
    std::vector<std::int32_t> slots;  // that its parameters stand for
  };

  Address address_of(std::int32_t slot, std::int32_t microbatch) {
    const Slot& wanted = work_.activations.slots[slot];
    if (slot == kTokenSlot) return work_.state.tokens + microbatch * wanted.bytes;
    BufferId& buffer = buffers_[microbatch * work_.activations.slots.size() + slot];
    if (buffer == kNone) buffer = list_.temporary(wanted.name, wanted.bytes, wanted.kind, wanted.space).buffer;
    return {buffer};
  }

  const StageRoutine& routine_for(const Action& action) {
    const auto [entry, fresh] = routines_.try_emplace({action.stage, action.phase});
    StageRoutine& known = entry->second;
    if (!fresh) return known;
    Routine routine{fmt::format("stage{}.{}", action.stage, name_of(action.phase))};
    const auto parameter = [&](std::int32_t slot) {
      const auto index = std::find(known.slots.begin(), known.slots.end(), slot) - known.slots.begin();
      if (index == std::ssize(known.slots)) {
        const Slot& wanted = work_.activations.slots[slot];
        known.slots.push_back(slot);
        routine.parameters.push_back(
            work_.program.add_buffer({wanted.name, wanted.bytes, wanted.kind, Lifetime::kArgument, wanted.space}));
      }
      return Address{routine.parameters[index]};
    };
    OpList inner(work_.program, routine);
    emit_pass(work_, {action.stage, action.phase, parameter}, inner);
    known.id = static_cast<RoutineId>(work_.program.routines.size());
    work_.program.routines.push_back(std::move(routine));
    return known;
  }

  StagePass pass_of(const Action& action) {
    StagePass pass = edges_.pass_of(action);
    pass.address_of = [this, microbatch = action.microbatch](std::int32_t slot) {
      return address_of(slot, microbatch);
    };
    return pass;
  }

  void begin(const Action& action, const std::vector<OpIndex>& arrivals) {
    list_.label = {.stage = action.stage, .microbatch = action.microbatch, .phase = action.phase};
    gather_slices(action, arrivals);
  }

  void add_arguments(const Action& action, Call& call) {
    const std::vector<std::int32_t>& slots = routine_for(action).slots;
    call.arguments.reserve(call.arguments.size() + slots.size());
    for (const std::int32_t slot : slots) call.arguments.push_back(address_of(slot, action.microbatch));
  }

  OpIndex compute(const Action& action, std::vector<OpIndex> arrivals) {
    begin(action, arrivals);
    if (const StagePass pass = pass_of(action); work_.hooks->is_written_out(pass)) {
      list_.join(std::move(arrivals));
      return emit_pass(work_, pass, list_);
    }
    Call call{routine_for(action).id};
    add_arguments(action, call);
    return list_.add({std::move(call), kComputeStream, std::move(arrivals)});
  }

  /// The backward pass leads, since it starts with an all-to-all and the forward pass with attention.
  OpIndex compute_pair(const Action& forward, const Action& backward, const std::vector<OpIndex>& arrivals) {
    if (work_.hooks->is_written_out(pass_of(forward)) || work_.hooks->is_written_out(pass_of(backward))) {
      compute(forward, arrivals);
      return compute(backward, {});
    }
    begin(backward, arrivals);
    begin(forward, arrivals);
    const auto apart = static_cast<std::int16_t>(backward.microbatch - forward.microbatch);
    const auto [entry, fresh] = pairs_.try_emplace({forward.stage, backward.stage, apart});
    if (fresh) {
      const Strand first{routine_for(backward).id,
                         {.stage = backward.stage, .phase = backward.phase, .microbatch_offset = apart}};
      const Strand second{routine_for(forward).id, {.stage = forward.stage, .phase = forward.phase}};
      entry->second = interleave(work_.program, {first, second}, nn::kDispatchStream);
    }
    Call call{entry->second};
    add_arguments(backward, call);
    add_arguments(forward, call);
    return list_.add({std::move(call), kComputeStream, arrivals});
  }

  StageWork::Payload payload(const Message& message) {
    const Place place =
        (message.gradient ? work_.activations.link_gradients : work_.activations.link_values)[message.edge];
    const Variant::Input& output = work_.stages.outputs[work_.stages.links[message.edge].layer];
    const Address whole = address_of(place.slot, message.microbatch);
    const ProcessGroup& process_group = step_context_.process_groups.tensor;
    const std::int64_t count = output.bytes / size_of(output.dtype), slice = sent_bytes(step_context_, output);
    if (slice == output.bytes) return {whole, output.bytes};
    const Address own{whole.buffer, shift_along(process_group, slice, work_.program)};
    if (!message.sending)
      slices_.emplace_back(row_[message.action], Collective{CollectiveKind::kAllGather, process_group.group, own, whole,
                                                            count, output.dtype});
    return {own, slice};
  }

  void gather_slices(const Action& action, const std::vector<OpIndex>& arrivals) {
    for (const auto& [receiver, gather] : slices_) {
      if (receiver == action) list_.add({gather, kComputeStream, arrivals});
    }
    std::erase_if(slices_, [&](const auto& slice) { return slice.first == action; });
  }

  RankWork& work_;
  const StepContext& step_context_;
  const PipelinePlace& place_;
  const std::vector<Action>& row_;
  OpList list_;
  std::vector<BufferId> buffers_;  // by microbatch and slot
  std::map<std::pair<std::int32_t, Phase>, StageRoutine> routines_;
  std::map<std::tuple<std::int32_t, std::int32_t, std::int16_t>, RoutineId>
      pairs_;  // by stages, and microbatches apart
  StepEdges edges_{row_};
  std::vector<std::pair<Action, Collective>> slices_;  // received, and not yet gathered
};

}  // namespace

StepEdges::StepEdges(const std::vector<Action>& row) {
  for (const Action& action : row) {
    if (action.stage >= std::ssize(by_stage_)) by_stage_.resize(action.stage + 1);
    Microbatches& edges = by_stage_[action.stage];
    if (action.phase == Phase::kForward && edges.first_forward == kNone) edges.first_forward = action.microbatch;
    if (!gives_weight_gradient(action)) continue;
    if (edges.first_gradient == kNone) edges.first_gradient = action.microbatch;
    edges.last_gradient = action.microbatch;
  }
}

StagePass StepEdges::pass_of(const Action& action) const {
  const Microbatches& edges = by_stage_[action.stage];
  const bool gradient = gives_weight_gradient(action);
  return {action.stage,
          action.phase,
          nullptr,
          action.phase == Phase::kForward && action.microbatch == edges.first_forward,
          gradient && action.microbatch == edges.first_gradient,
          gradient && action.microbatch == edges.last_gradient};
}

std::int64_t sent_bytes(const StepContext& step_context, const Variant::Input& output) {
  const std::int32_t ranks = step_context.process_groups.tensor.size;
  const bool sliced = step_context.framework().scatter_pipeline && !step_context.sequence_parallel() &&
                      output.bytes / size_of(output.dtype) % ranks == 0;
  return sliced ? output.bytes / ranks : output.bytes;
}

void end_step(RankWork& work, const ProcessGroup& tied, OpList& list) {
  list.label = {.phase = Phase::kOptimizer};
  work.hooks->end(tied, list);
  if (const double seconds = work.step_context.framework().step_overhead_s; seconds > 0)
    list.add({Kernel{.name = std::string(kernels::kHostTime), .work = {.seconds = seconds}}});
}

void emit_rank_program(RankWork& work, const PipelinePlace& place) {
  OpList setup(work.program, Section::kSetup), finish(work.program, Section::kFinish);
  emit_weight_setup(work.step_context, work.state, setup);
  work.hooks = work.step_context.behaviour->open_step(work);
  StepEmitter(work, place).emit();
  emit_weight_finish(work.step_context, work.state, finish);
}

}  // namespace meshwright::training
