#include "api/compare.h"

#include <cmath>

#include "model/base/statistics.h"
#include "model/base/units.h"
#include "sim/compare/imported.h"
#include "sim/compare/mismatch.h"
#include "sim/kinds/collective.h"
#include "sim/kinds/train.h"
#include "sim/store/run_summary.h"
#include "sim/timeline/projection.h"

namespace meshwright::api {
namespace {

std::pair<RunId, RunId> with_its_counterpart(const Store& store, const RunRecord& run) {
  if (run.prediction_id) return {*run.prediction_id, run.id};
  for (const RunRecord& other : store.list({.mode = run.mode == "simulated" ? "executed" : "simulated"})) {
    if (other.plan_hash != run.plan_hash || !other.failure.empty()) continue;
    return run.mode == "simulated" ? std::pair(run.id, other.id) : std::pair(other.id, run.id);
  }
  throw InputError("run {} has no {} of the same plan; name a second run to compare it with", run.id,
                   run.mode == "simulated" ? "measurement" : "prediction");
}

/// A key that a prediction needs and an imported sweep's log did not give; null if there is none.
const char* missing_key(const RunRecord& run) {
  for (const char* key : {"op", "ranks", "bytes"}) {
    if (!run.job.contains(key)) return key;
  }
  return nullptr;
}

CompareResult compared(LoadedRun first, LoadedRun second) {
  CompareResult result{first.record, second.record, compare_runs(first, second)};
  result.loaded.push_back(std::move(first));
  result.loaded.push_back(std::move(second));
  return result;
}

/// On the cluster that the run was stored with, or that its job names.
std::vector<CollectiveResult> predicted_rows(const RunRecord& run) {
  if (const char* key = missing_key(run)) {
    throw InputError("run {} has no prediction: its log does not give `{}`; import it again with {}=...", run.id, key,
                     key);
  }
  const Cluster cluster =
      run.cluster.is_map() ? read_cluster(Field(run.cluster), "none") : read_job_cluster(Field(run.job), "dgx-h100");
  return beside_predictions(run.job, read_summary(run).results, cluster);
}

SweepErrors errors_of(const RunRecord& run) {
  const std::vector<CollectiveResult> results = predicted_rows(run);
  std::vector<double> errors;
  for (const CollectiveResult& row : results) {
    if (row.time_s > 0) errors.push_back(std::abs(row.predicted_time_s.value_or(0) / row.time_s - 1));
  }
  const std::string cause = fmt::format(
      "The predictions are off by {:.1f}% at the median and {:.1f}% at most. `calibrate` fits a cluster to such runs.",
      100 * median(errors), 100 * quantile(errors, 1));
  return {results, median(errors), cause};
}

CompareResult beside_job(LoadedRun run, const CompareRequest& request, const Context& context) {
  const RunRecord& record = run.record;
  if (!request.job && !record.job.contains("model")) {
    throw InputError("run {} is a profiler trace; say which job it is of with --job, or name a second run", record.id);
  }
  JobInput input{record.name, record.job};
  request.job ? void(input = JobSource{request.job, request.changes}.read(context))
              : request.changes.apply_to(input.job);
  const PlannedJob job = plan_input(std::move(input), false, context.cancel);
  if (job.plan.kind != record.kind || job.plan.ranks() != record.ranks) {
    throw InputError("run {} cannot be of the job {}: it is a {} run on {}, and that is a {} job on {}", record.id,
                     job.name, record.kind, format_count(record.ranks, "rank"), job.plan.kind, job.plan.ranks());
  }
  Prediction prediction = predict(job.plan, job.cluster, {.cancel = context.cancel});
  CompareResult result =
      compared({simulated_record(job, prediction), job.plan, std::move(prediction.simulation.trace)}, std::move(run));
  if (job.plan.description.get_if<TrainingDescription>() == nullptr) return result;
  result.predicted_mfu = model_flops_utilization(job.plan, job.cluster, result.comparison->first_s);
  result.measured_mfu = model_flops_utilization(job.plan, job.cluster, result.comparison->second_s);
  return result;
}

}  // namespace

CompareResult compare(const CompareRequest& request, const Context& context) {
  const Store store = request.storage.read();
  const RunRecord named = find_run(store, request.run, context);
  if (request.other && request.job) refuse_option("--job", "stands for the second run; give one or the other");
  if (request.job || (!request.other && is_imported_training(named)))
    return beside_job(load_run(store, named.id), request, context);
  if (request.changes.alone().size() > 0)
    throw InputError("key=value changes the job that --job names, and none is given");
  if (!request.other && named.mode == "imported") return {.second = named, .sweep = errors_of(named)};
  const auto ids = request.other ? std::pair(named.id, find_run(store, *request.other, context).id)
                                 : with_its_counterpart(store, named);
  return compared(load_run(store, ids.first), load_run(store, ids.second));
}

bool has_prediction(const RunRecord& run) {
  if (!run.time_s) return false;
  if (run.mode != "imported") return run.prediction_id.has_value();
  return is_imported_training(run) ? run.job.contains("model") : missing_key(run) == nullptr;
}

LoadedRun open_run(RunId id, const Storage& storage) { return load_run(storage.read(), id); }

TraceComparison compare_trace(const Timeline& trace, const Planned& job, const Prediction& prediction) {
  TraceComparison result{timeline_of(job.plan, prediction.simulation.trace)};
  result.mismatch = find_mismatch(trace, job.plan, job.cluster, result.predicted);
  if (result.mismatch.empty()) result.walk = walk_between(result.predicted, trace, &job.plan, &job.cluster);
  return result;
}

}  // namespace meshwright::api
