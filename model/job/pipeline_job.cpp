#include "model/job/pipeline_job.h"

#include <algorithm>
#include <numeric>

#include "model/base/limits.h"
#include "model/pipeline/lowering.h"
#include "model/pipeline/timetable.h"

namespace meshwright {
namespace {

constexpr double kDefaultForwardSeconds = 1e-3;
constexpr double kMostStepSeconds = 1e8;
/// Stands for a tensor of no stated size, so that a real run still waits for a message.
constexpr std::int64_t kTokenBytes = 4;
/// Given times include the host's share, and a launch time of 0 would mean the cluster's.
constexpr double kFreeLaunchSeconds = 1e-12;

struct PipelineJob {
  Schedule schedule;
  ActionTimes times;
  /// Without it, a transfer is a pure delay.
  std::optional<std::int64_t> activation_bytes;
};

/// Builds one rank's program. Each action writes a tensor, and reads that of the action that it follows from.
class RankBuilder {
 public:
  RankBuilder(const PipelineJob& job, std::int32_t rank)
      : job_(&job), row_(&job.schedule.rows[rank]), chunks_(static_cast<double>(job.schedule.stages_of(rank).size())) {}

  Program build(PipelineEmitter& emitter, std::int32_t rank, const RankOrder& order) {
    const StageWork work{.compute = [&](const Action& action,
                                        const std::vector<OpIndex>& arrivals) { return compute(action, arrivals); },
                         .payload = [&](const Message& message) { return payload(message); },
                         .delay_s = job_->activation_bytes ? std::nullopt : std::optional(job_->times.transfer)};
    emitter.emit(*row_, rank, order, work, program_.ops());
    return std::move(program_);
  }

 private:
  std::int64_t bytes() const { return job_->activation_bytes.value_or(kTokenBytes); }

  Address result_of(const Action& action) {
    const bool forward = action.phase == Phase::kForward;
    const auto [entry, is_new] = results_.try_emplace({action.stage, action.microbatch, forward});
    if (is_new) {
      const auto name = fmt::format("{}.{}.{}", forward ? "activation" : "gradient", action.stage, action.microbatch);
      entry->second = program_.add_buffer({name, bytes(), BufferKind::kActivation});
    }
    return {entry->second};
  }

  StageWork::Payload payload(const Message& message) {
    const Action& action = (*row_)[message.action];
    return {result_of(message.sending ? action : input_of(action, job_->schedule.stages()).value_or(action)), bytes()};
  }

  double seconds(Phase phase) const {
    const ActionTimes& times = job_->times;
    if (phase == Phase::kForward) return times.forward / chunks_;
    return ((phase != Phase::kBackwardWeight ? times.backward_input : 0) +
            (phase != Phase::kBackwardInput ? times.backward_weight : 0)) /
           chunks_;
  }

  OpIndex compute(const Action& action, const std::vector<OpIndex>& arrivals) {
    Kernel kernel{.name = std::string(name_of(action.phase)), .work = {.seconds = seconds(action.phase)}};
    if (const std::optional<Action> input = input_of(action, job_->schedule.stages())) {
      kernel.operands.push_back({result_of(*input), bytes()});
    }
    if (action.phase != Phase::kBackwardWeight) {
      kernel.operands.push_back({.at = result_of(action), .bytes = bytes(), .access = Access::kWrite});
    }
    program_.ops().push_back(
        {.action = std::move(kernel),
         .waits = arrivals,
         .label = {.stage = action.stage, .microbatch = action.microbatch, .phase = action.phase}});
    return static_cast<OpIndex>(program_.ops().size()) - 1;
  }

  const PipelineJob* job_;
  const std::vector<Action>* row_;
  double chunks_;
  Program program_;
  std::map<std::tuple<std::int32_t, std::int32_t, bool>, BufferId> results_;
};

Plan build_plan(const PipelineJob& job, CancelToken cancel) {
  const Schedule& schedule = job.schedule;
  Plan plan{.runtime = {.launch_s = kFreeLaunchSeconds}};
  plan.program_of_rank.resize(schedule.ranks());
  std::iota(plan.program_of_rank.begin(), plan.program_of_rank.end(), 0);
  const std::vector<RankOrder> orders =
      lower_schedule(schedule, chain_edges(schedule.stages()), TransferMode::kOverlapped, job.times);
  PipelineEmitter emitter(plan, {plan.program_of_rank}, TransferMode::kOverlapped, 1);
  for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) {
    cancel.check();
    plan.programs.push_back(RankBuilder(job, rank).build(emitter, rank, orders[rank]));
  }
  return plan;
}

/// The mean time of a hop, from one microbatch that goes down the ranks and back without computing.
double hop_seconds(std::int32_t ranks, std::int64_t bytes, const PlanContext& context) {
  if (ranks == 1) return 0;
  const PipelineJob probe{make_schedule({.ranks = ranks}), {0, 0, 0, 0}, bytes};
  return context.cost.step_seconds(build_plan(probe, context.cancel)) / (2 * (ranks - 1));
}

ActionTimes read_times(const Field& field) {
  field.allow_only({"forward", "backward", "backward_input", "backward_weight", "transfer"});
  const auto seconds = [&](std::string_view key, double fallback) {
    return field[key] ? field[key].seconds() : fallback;
  };
  if (field["backward"] && (field["backward_input"] || field["backward_weight"])) {
    field["backward"].fail("give either this, or backward_input and backward_weight");
  }
  const double forward = seconds("forward", kDefaultForwardSeconds);
  const double half = seconds("backward", 2 * forward) / 2;
  const ActionTimes times{forward, seconds("backward_input", half), seconds("backward_weight", half),
                          seconds("transfer", 0)};
  if (times.forward + times.backward_input + times.backward_weight <= 0) field.fail("no action takes any time");
  return times;
}

PipelineJob read_job(const Field& field, const PlanContext& context) {
  field.allow_only(with_common_keys(
      {"stages", "microbatches", "schedule", "chunks", "max_activations", "times", "activation_bytes"}));
  const std::optional<Schedule> from_file = read_schedule_file(field["schedule"]);
  const auto count = [&](const Field& given, std::int64_t most) {
    return static_cast<std::int32_t>(given.integer(1, most));
  };
  const std::int32_t ranks =
      from_file && !field["stages"] ? from_file->ranks() : count(field["stages"], kMostPipelineRanks);
  const std::int32_t microbatches =
      from_file && !field["microbatches"] ? from_file->microbatches : count(field["microbatches"], kMostPipelinePasses);

  PipelineJob job{.times = read_times(field["times"])};
  if (const Field size = field["activation_bytes"]) {
    if (field["times"]["transfer"]) size.fail("give either this or times.transfer; times.transfer=null removes that");
    if (size.bytes() < 1 || size.bytes() > limits::kTensorBytes) size.fail("must be from 1 byte to 1 PiB");
    job.activation_bytes = size.bytes();
    job.times.transfer = hop_seconds(ranks, size.bytes(), context);
  }
  job.schedule = read_schedule(field, ranks, microbatches, job.times, context.cancel);
  const double work = job.times.forward + job.times.backward_input + job.times.backward_weight;
  if ((ranks + microbatches) * work + 2 * job.times.transfer * job.schedule.stages() * microbatches >
      kMostStepSeconds) {
    field["times"].fail("the step could pass the limit of {:g} s; bare numbers are seconds", kMostStepSeconds);
  }
  return job;
}

}  // namespace

Plan plan_pipeline(const Field& job, const PlanContext& context) {
  const PipelineJob read = read_job(job, context);
  const Schedule& schedule = read.schedule;
  const std::vector<double> peaks = peak_activations(schedule);
  Plan plan = build_plan(read, context.cancel);
  plan.description = PipelineDescription{
      schedule.name, schedule.microbatches, schedule.rank_of_stage, *std::max_element(peaks.begin(), peaks.end()),
      peaks,         {read.times}};
  plan.timed_only = "a pipeline job has times but no model; run it with --compute timed";
  return plan;
}

}  // namespace meshwright
