#include "api/compare.h"

#include <cmath>

#include "model/base/statistics.h"
#include "sim/kinds/collective.h"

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

/// On the cluster that the run was stored with, or that its job names.
Value predicted_rows(const RunRecord& run) {
  for (const char* key : {"op", "ranks", "bytes"}) {
    if (run.job.contains(key)) continue;
    throw InputError("run {} has no prediction: its log does not give `{}`; import it again with {}=...", run.id, key,
                     key);
  }
  const Cluster cluster =
      run.cluster.is_map() ? read_cluster(Field(run.cluster), "none") : read_job_cluster(Field(run.job), "dgx-h100");
  return beside_predictions(run.job, run.summary["results"], cluster);
}

SweepErrors errors_of(const RunRecord& run) {
  const Value results = predicted_rows(run);
  std::vector<double> errors;
  for (const Value& row : results.items()) {
    if (row["time_s"].number() > 0)
      errors.push_back(std::abs(row["predicted_time_s"].number() / row["time_s"].number() - 1));
  }
  const std::string cause = fmt::format(
      "The predictions are off by {:.1f}% at the median and {:.1f}% at most. `calibrate` fits a cluster to such runs.",
      100 * median(errors), 100 * quantile(errors, 1));
  return {results, median(errors), cause};
}

}  // namespace

CompareResult compare(const CompareRequest& request, const Context& context) {
  const Store store = request.storage.read();
  const RunRecord named = find_run(store, request.run, context);
  if (!request.other && named.mode == "imported") return {.second = named, .sweep = errors_of(named)};
  const auto ids = request.other ? std::pair(named.id, find_run(store, *request.other, context).id)
                                 : with_its_counterpart(store, named);
  const LoadedRun first = load_run(store, ids.first);
  const LoadedRun second = load_run(store, ids.second);
  return {first.record, second.record, compare_runs(first, second)};
}

}  // namespace meshwright::api
