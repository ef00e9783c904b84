#include "sim/kinds/collective.h"

#include "model/base/units.h"
#include "model/collective/results.h"
#include "sim/kinds/kinds.h"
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
  const Alone alone = run_alone(fabric, job.op, job.ranks, bytes, {job.dtype, job.reduction});
  row.set("algorithm", alone.algorithm);
  row.set("limit", limit_of(alone, fabric));
}

double simulated_seconds(CollectiveJob job, std::int64_t bytes, Cluster cluster) {
  job.sizes = {bytes};
  const Plan plan = collective_plan(job);
  cluster.nic.burst_bytes /= plan.repeats.front();  // the calls of a run share what a shaped link has saved up
  return simulate_seconds(plan, cluster);
}

CollectiveFigures predicted(const Plan& plan, const Cluster& cluster, const Simulation& simulation) {
  const CollectiveJob job = read_collective_job(Field(plan.job));
  const Fabric fabric(cluster, job.ranks);
  const bool sweep = job.sizes.size() > 1;
  std::vector<CollectiveResult> results;
  for (const std::int64_t bytes : job.sizes) {
    Value row =
        result_row(job.op, job.ranks, bytes, sweep ? simulated_seconds(job, bytes, cluster) : simulation.time_s);
    explain(row, job, bytes, fabric);
    results.push_back(read_record<CollectiveResult>(Field(row)));
  }
  if (sweep) return {.results = std::move(results)};
  const CollectiveResult& only = results.front();
  return {only.algbw, only.busbw, only.algorithm, only.limit, results};
}

CollectiveFigures measured(const Plan& plan, const Cluster& cluster, const Observed& run) {
  const Value rows = beside_predictions(plan.job, measured_results(plan, run.trace), cluster);
  CollectiveFigures figures;
  record::read(Field(rows), figures.results);
  return figures;
}

// Each size gets a verdict of its own, or the largest would hide the others.
std::vector<JobKind::Part> one_for_each_size(const Value& job) {
  Value sized = job;
  if (!sized.contains("ranks")) sized.set("ranks", 1);
  std::vector<JobKind::Part> parts;
  for (const std::int64_t bytes : read_collective_job(Field(sized)).sizes) {
    parts.push_back({"bytes=" + format_bytes(bytes), job});
    parts.back().job.set("bytes", bytes);
  }
  return parts;
}

}  // namespace

JobKind collective_kind() {
  return {.name = "collective",
          .marks = {"op"},
          .plan = plan_collective,
          .description = &read_record<CollectiveDescription>,
          .predicted = predicted,
          .measured = measured,
          .check = JobKind::Check::kMadeUpValues,
          .takes_launched_ranks = true,
          .parts = one_for_each_size};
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

}  // namespace meshwright
