#include "model/training/planner.h"

#include <algorithm>
#include <utility>

#include "model/base/text.h"
#include "model/training/checkpoint_cost.h"
#include "model/training/describe.h"
#include "model/training/description.h"
#include "model/training/job/data_files.h"
#include "model/training/job/key_advice.h"
#include "model/training/rank_program.h"
#include "model/training/state/bindings.h"
#include "model/training/unsupported.h"

namespace meshwright {
namespace {

using namespace training;

ProcessGroup tied_group(const StepContext& step_context, const Stages& stages, Plan& plan) {
  const std::int32_t first = stages.rank_of_layer(0), last = stages.schedule.rank_of_stage.back();
  if (!step_context.network().shares_embedding() || step_context.job.lora || first == last) return {};
  Group group{.name = "pp"};
  for (const std::vector<Rank>& line : step_context.process_groups.pipelines)
    group.lists.push_back({line[first], line[last]});
  return {plan.add_group(std::move(group)), 2};
}

void make_local_table(RankWork& work, LayerLibrary& library) {
  const std::int32_t layer = work.stages.local_table;
  if (layer == kNone) return;
  const Layer& rotary = work.step_context.network().layers[layer];
  work.local_table = {work.program.add_buffer(
      {rotary.name, work.stages.outputs[layer].bytes, BufferKind::kActivation, Lifetime::kPersistent})};
  const RoutineId routine = work.routine_of(library.code(rotary, work.stages.variant_of(layer)), Pass::kForward);
  work.program.ops(Section::kSetup).push_back({.action = Call{routine, {work.local_table}}, .label = {layer}});
}

void assign_programs(const StepContext& step_context, std::int32_t programs_per_stage, Plan& plan) {
  const std::size_t tp = step_context.process_groups.tensor.size;
  plan.program_of_rank.resize(step_context.job.parallel.ranks());
  for (std::size_t line = 0; line < step_context.process_groups.pipelines.size(); ++line) {
    std::int32_t program = line % tp == tp - 1 ? programs_per_stage - 1 : 0;
    for (const Rank rank : step_context.process_groups.pipelines[line])
      plan.program_of_rank[rank] = std::exchange(program, program + programs_per_stage);
  }
}

/// See Framework::cached_collective_bytes. A host that is slower than its device never gets ahead.
double cached_bytes(const StepContext& step_context, const Stages& stages, LayerLibrary& library,
                    const CostModel& cost) {
  const std::vector<Layer>& layers = step_context.network().layers;
  const auto block = std::ranges::find(layers, Layer::Kind::kBlock, &Layer::kind);
  if (block == layers.end() || !step_context.process_groups.tensor) return 0;
  const LayerCode& code = library.code(*block, stages.variant_of(static_cast<std::int32_t>(block - layers.begin())));
  const double device_s = code.seconds(Pass::kForward, cost) + code.seconds(Pass::kInput, cost);
  const double host_s = step_context.overheads.forward_issue_s + step_context.overheads.backward_issue_s +
                        code.issue_s[0] + code.issue_s[1];
  const double ahead = device_s / std::max(device_s, host_s);
  const TrainJob& job = step_context.job;
  const std::int64_t elements = job.batch.micro * job.batch.seq / job.parallel.cp * step_context.network().hidden;
  return job.framework.cached_collective_bytes * static_cast<double>(elements) * ahead * ahead;
}

[[noreturn]] void refuse(const Field& job, const LayoutFault& fault) {
  Field field = job;
  for (const std::string_view key : split(fault.key, '.')) field = field[key];
  field.fail(fault.cause);
}

}  // namespace

Plan plan_training(const TrainJob& job, const PlanContext& context) {
  if (const std::optional<LayoutFault> fault = find_layout_fault(job))
    throw InputError("{}: {}", fault->key, fault->cause);
  Plan plan{.kind = "train", .names = job.network->layer_names()};  // a layer's index is its NameId
  StepContext step_context = make_step_context(job, context.cluster, plan);
  plan.runtime = step_context.framework().runtime;
  plan.runtime.kernel_slowdown *= step_context.overheads.kernel_slowdown;
  if (step_context.overheads.segment_nodes < context.cluster.nvlink.nodes)
    plan.runtime.segment_nodes = step_context.overheads.segment_nodes;
  LayerLibrary library(step_context.layer_context());
  const Stages stages = make_stages(step_context, library, context.cost, context.cancel);

  const bool plain = stages.schedule.stages() == job.parallel.pp && !stages.split_backward;
  const TransferMode mode =
      plain && !job.framework.overlap_pipeline ? TransferMode::kBlocking : TransferMode::kOverlapped;
  const std::vector<RankOrder> orders =
      lower_schedule(stages.schedule, stages.edges, mode, stages.times, step_context.overlaps_dispatch());
  PipelineEmitter emitter(plan, step_context.process_groups.pipelines, mode, kFirstPipelineStream);
  const ProcessGroup tied = tied_group(step_context, stages, plan);
  TensorBinder binder(step_context, plan);
  const std::int32_t programs_per_stage = step_context.has_short_rank() ? 2 : 1;
  plan.programs.resize(static_cast<std::size_t>(job.parallel.pp) * programs_per_stage);
  for (std::int32_t index = 0; index < std::ssize(plan.programs); ++index) {
    context.cancel.check();
    Program& program = plan.programs[index];
    const std::int32_t rank = index / programs_per_stage;
    RankWork work{{step_context, stages, program,
                   allocate_state(step_context, stages, library, rank, index % programs_per_stage == 1, program)}};
    work.activations = place_activations(step_context, stages, work.state, rank);
    make_local_table(work, library);
    emit_rank_program(work, {rank, emitter, orders[rank], tied});
    if (step_context.is_real() && job.bind_tensors) binder.bind(work.state, program);
  }
  assign_programs(step_context, programs_per_stage, plan);
  describe_training(job, step_context, stages, context.cluster, plan);
  if (auto& described = plan.description.get<TrainingDescription>(); described.budget && job.budget.gpu_mtbf_s > 0)
    described.budget->failures = failure_costs(step_context, described.trained_parameters, context.cost);
  plan.memory.programs_per_stage = programs_per_stage;
  if (job.framework.cached_collective_bytes > 0)
    plan.memory.cached_bytes = cached_bytes(step_context, stages, library, context.cost);
  return plan;
}

Plan plan_train_job(const Field& job, const PlanContext& context) {
  TrainJob read = read_train_job(job, context.for_execution);
  if (const std::optional<LayoutFault> fault = find_layout_fault(read)) refuse(job, *fault);
  Plan plan = plan_training(read, context);
  check_data_files(job, read, plan);
  auto& described = plan.description.get<TrainingDescription>();
  for (std::string& note : idle_key_notes(job, read, std::ssize(described.stages)))
    described.notes.push_back(std::move(note));
  for (const std::string& key : unsupported_keys(read, pipeline_of(plan)))
    described.notes.push_back(unsupported_note(read, key));
  return plan;
}

}  // namespace meshwright
