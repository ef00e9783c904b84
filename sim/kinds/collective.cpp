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

void explain(CollectiveResult& row, const CollectiveJob& job, std::int64_t bytes, const Fabric& fabric) {
  const Alone alone = run_alone(fabric, job.op, job.ranks, bytes, {job.dtype, job.reduction});
  row.algorithm = alone.algorithm;
  row.limit = limit_of(alone, fabric);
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
    CollectiveResult row =
        result_row(job.op, job.ranks, bytes, sweep ? simulated_seconds(job, bytes, cluster) : simulation.time_s);
    explain(row, job, bytes, fabric);
    results.push_back(std::move(row));
  }
  if (sweep) return {.results = std::move(results)};
  const CollectiveResult& only = results.front();
  return {only.algbw, only.busbw, only.algorithm, only.limit, results};
}

CollectiveFigures measured(const Plan& plan, const Cluster& cluster, const Observed& run) {
  return {.results = beside_predictions(plan.job, measured_results(plan, run.trace), cluster)};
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

Form form(const Value& /*job*/) {
  const std::vector<std::string> ops = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                        "broadcast",  "reduce",     "send_recv"};
  return {{"op", "Operation", 3, "", ops},
          cluster_field(3),
          {"bytes", "Size", 6, "", {"1MiB", "1GiB", "1KiB..4GiB"}, "One size, or a range"},
          {"ranks", "Ranks", 3, "", usual_degrees()},
          {"ranks_per_node", "Ranks per node", 3, "all", {"1", "2", "4", "8"}}};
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
          .parts = one_for_each_size,
          .form = form};
}

std::vector<CollectiveResult> beside_predictions(const Value& job, const std::vector<CollectiveResult>& results,
                                                 const Cluster& cluster) {
  const CollectiveJob collective = read_collective_job(Field(job));
  const Fabric fabric(cluster, collective.ranks);
  std::vector<CollectiveResult> rows;
  for (const CollectiveResult& result : results) {
    if (result.bytes == 0) continue;
    const std::int64_t bytes = collective.whole_size(result.bytes);
    CollectiveResult& row = rows.emplace_back(result);
    row.predicted_time_s = simulated_seconds(collective, bytes, cluster);
    explain(row, collective, bytes, fabric);
  }
  return rows;
}

}  // namespace meshwright
