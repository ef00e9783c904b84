#include "sim/predict/collective.h"

#include "model/collective/results.h"
#include "sim/network/alone.h"

namespace meshwright {
namespace {

std::string limit_of(const Alone& alone, const Fabric& fabric) {
  if (alone.latency_s >= alone.stream_s) return "latency";
  if (alone.busiest == kNone) return "device memory";
  const bool few_channels = alone.algorithm.starts_with("send") && alone.busiest_s < 0.9 * alone.stream_s;
  return few_channels ? "NCCL's channels to one peer" : fabric.link_name(alone.busiest);
}

void explain(Value& row, const CollectiveJob& job, std::int64_t bytes, const Fabric& fabric) {
  const Alone alone = run_alone(fabric, job.op, job.ranks, bytes);
  row.set("algorithm", alone.algorithm);
  row.set("limit", limit_of(alone, fabric));
}

double simulated_seconds(CollectiveJob job, std::int64_t bytes, const Cluster& cluster) {
  job.sizes = {bytes};
  return simulate_seconds(collective_plan(job), cluster);
}

}  // namespace

void summarize_collective(const Plan& plan, const Cluster& cluster, Prediction& prediction) {
  const CollectiveJob job = read_collective_job(Field(plan.job));
  const Fabric fabric(cluster, job.ranks);
  const bool sweep = job.sizes.size() > 1;
  Value results = Value::list();
  for (const std::int64_t bytes : job.sizes) {
    const double seconds = sweep ? simulated_seconds(job, bytes, cluster) : prediction.simulation.time_s;
    explain(results.push(result_row(job.op, job.ranks, bytes, seconds)), job, bytes, fabric);
  }
  if (!sweep) {
    for (const char* key : {"algbw", "busbw", "algorithm", "limit"})
      prediction.summary.set(key, results.items()[0][key]);
  }
  prediction.summary.set("results", std::move(results));
}

Value beside_predictions(const Value& job, const Value& results, const Cluster& cluster) {
  const CollectiveJob collective = read_collective_job(Field(job));
  const Fabric fabric(cluster, collective.ranks);
  Value rows = Value::list();
  for (const Value& result : results.items()) {
    if (result["bytes"].integer() == 0) continue;
    const std::int64_t bytes = collective.whole_size(result["bytes"].integer());
    Value& row = rows.push(result);
    row.set("predicted_time_s", simulated_seconds(collective, bytes, cluster));
    explain(row, collective, bytes, fabric);
  }
  return rows;
}

Value beside_predictions(const RunRecord& run) {
  for (const char* key : {"op", "ranks", "bytes"}) {
    if (run.job.contains(key)) continue;
    throw InputError("run {} has no prediction: its log does not give `{}`; import it again with {}=...", run.id, key,
                     key);
  }
  const Cluster cluster =
      run.cluster.is_map() ? read_cluster(Field(run.cluster), "none") : read_job_cluster(Field(run.job), "dgx-h100");
  return beside_predictions(run.job, run.summary["results"], cluster);
}

}  // namespace meshwright
