#include "api/live.h"

#include <algorithm>
#include <cmath>

#include "model/base/statistics.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"

namespace meshwright::api {
namespace {

/// The ops ran one after another.
RankTrace trace_of(const Plan& plan, Rank rank, const MeasurementRequest::RankTimes& times) {
  if (times.end_s.size() != executed_ops(plan.program_of(rank)).size())
    throw InputError("ranks[{}].end_s: the times are of another plan", rank);
  RankTrace trace{.ranks = {rank}, .host = times.host, .device = times.device};
  for (const double end_s : times.end_s) {
    trace.cause_rank.push_back(trace.end.empty() ? kNone : rank);
    trace.cause_op.push_back(static_cast<OpIndex>(trace.end.size()) - 1);
    trace.start.push_back(trace.end.empty() ? 0 : trace.end.back());
    trace.end.push_back(std::max<Nanoseconds>(trace.start.back(), std::llround(end_s * 1e9)));
    trace.spread.push_back(0);
  }
  return trace;
}

}  // namespace

RankStep rank_step(const RankStepRequest& request, const Context& context) {
  RankStep result{plan_input(request.job.read(context), false, context.cancel)};
  const Plan& plan = result.job.plan;
  // The first rank verifies for all of them: the caller makes sure that they have one hash.
  if (request.rank == 0) require_sound(plan, context.cancel);
  result.predicted_time_s = simulate_seconds(plan, result.job.cluster, context.cancel);
  for (const Program& program : plan.programs)
    result.scratch_bytes = std::max(result.scratch_bytes, peak_scratch(program));
  if (const Field limit = Field(plan.job)["max_scratch"]) result.max_scratch = limit.bytes();
  if (request.rank < plan.ranks()) result.step = record_step(plan, request.rank);
  return result;
}

StoredMeasurement store_measurement(const MeasurementRequest& request, const Context& context) {
  const PlannedJob job = plan_input(request.job.read(context), false, context.cancel);
  if (request.step_times_s.empty()) throw InputError("step_times_s: no step was timed");
  if (std::ssize(request.ranks) < job.plan.ranks())
    throw InputError("ranks: {} are given, and the job has {}", request.ranks.size(), job.plan.ranks());
  Trace trace;
  for (Rank rank = 0; rank < job.plan.ranks(); ++rank)
    trace.classes.push_back(trace_of(job.plan, rank, request.ranks[rank]));
  const Prediction prediction = predict(job.plan, job.cluster, {.cancel = context.cancel});

  StoredMeasurement stored{.time_s = median(request.step_times_s), .predicted_time_s = prediction.simulation.time_s};
  stored.prediction_id =
      request.storage.add(simulated_record(job, prediction), &job.plan, &prediction.simulation.trace);
  RunRecord record = record_of(job);
  record.mode = "executed";
  record.backend = request.backend;
  record.time_s = stored.time_s;
  record.predicted_time_s = stored.predicted_time_s;
  record.prediction_id = stored.prediction_id;
  record.summary = Value::map(
      {{"time_s", stored.time_s}, {"backend", request.backend}, {"step_times_s", Value::list(request.step_times_s)}});
  stored.run_id = request.storage.add(record, &job.plan, &trace);
  return stored;
}

}  // namespace meshwright::api
